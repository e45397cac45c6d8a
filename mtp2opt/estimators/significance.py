"""Monte Carlo likelihood-ratio tests for and against total positivity."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from mtp2opt.arrays import Floats, as_generator, check_count, refuse
from mtp2opt.errors import InputError, NotConvergedError
from mtp2opt.estimators.likelihood import LikelihoodStatement
from mtp2opt.estimators.statement import AnySolver
from mtp2opt.estimators.table import fit_table
from mtp2opt.labelled.frames import Labelled, Layout, as_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TOTAL = 2**31 - 1
_HYPOTHESES = {
    "independence": "independence against total positivity",
    "mtp2": "total positivity against no constraint",
}
_BATCH_CELLS, _JOINED_CELLS = 50_000, 2500  # how many are drawn at once, and fitted at once


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest:
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        G², twice the log-likelihood ratio.
    pvalue : float
        The share of resamples, the data counted as one, whose statistic is at least as large.
    null : str
        The hypothesis tested.
    null_distribution : ndarray
        The statistic of each resample.
    notes : tuple of str
        What was left out of the table, or reordered.

    Examples
    --------
    >>> likelihood_ratio_test([[1, 3], [3, 1]], n_resamples=99, rng=0).pvalue
    1.0
    """

    statistic: float
    pvalue: float
    null: str
    null_distribution: Floats
    notes: tuple[str, ...] = ()

    @property
    def n_resamples(self) -> int:
        """The number of tables drawn."""
        return len(self.null_distribution)

    @property
    def standard_error(self) -> float:
        """The Monte Carlo error of `pvalue`."""
        return float(np.sqrt(self.pvalue * (1 - self.pvalue) / self.n_resamples))

    def plot(self) -> Figure:
        """Draw the statistic against its null distribution.

        Examples
        --------
        >>> figure = likelihood_ratio_test([[5, 1], [2, 6]], n_resamples=99, rng=0).plot()
        """
        from mtp2opt.plot.significance import plot_null

        title = f"{_HYPOTHESES[self.null].capitalize()}: p = {self.pvalue:.3g}"
        return plot_null(self.null_distribution, self.statistic, title)

    def __repr__(self) -> str:
        return (
            f"Likelihood-ratio test of {_HYPOTHESES[self.null]}\n"
            f"statistic G2  {self.statistic:.6g}\n"
            f"p-value       {self.pvalue:.4g} "
            f"(standard error {self.standard_error:.1g}, {self.n_resamples:,} resamples)"
        ) + f"\nread          {'; '.join(self.notes)}" * bool(self.notes)


def likelihood_ratio_test(
    counts: Any,
    *,
    null: str = "independence",
    n_resamples: int = 9999,
    rng: Any = None,
    solver: AnySolver = "auto",
    progress: bool = True,
    **layout: Unpack[Layout],
) -> LikelihoodRatioTest:
    """Test independence against total positivity, or total positivity against no constraint.

    Both resample under independence with the two margins fixed. That makes the first test exact.
    For the second it is the least favourable null, where every constraint is active; the
    resampled statistics are raised further if the fit has more cells of small expected count,
    which inflate G².

    Parameters
    ----------
    counts : 2-D array_like or DataFrame
        Whole counts, with a total below 2**31.
    null : {"independence", "mtp2"}
        The hypothesis to test.
    n_resamples : int
        The number of tables to draw.
    rng : seed or numpy.random.Generator, optional
        The source of randomness.
    solver, **layout
        As for `fit_table`.
    progress : bool
        Whether to show a bar on standard error once a run has taken two seconds.

    Returns
    -------
    LikelihoodRatioTest
        The statistic and the p-value.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> test = mt.likelihood_ratio_test(mt.datasets.load("midtown"), n_resamples=999, rng=0)
    >>> round(test.statistic, 2), test.pvalue
    (46.57, 0.001)
    """
    from scipy.stats import random_table
    from tqdm import tqdm

    if not isinstance(null, str) or null not in _HYPOTHESES:
        raise InputError(f"unknown null {null!r:.60}; choose from {', '.join(_HYPOTHESES)}")
    check_count("n_resamples", n_resamples)
    table, _, notes = as_table(counts, **layout)
    fit = fit_table(_whole(table), solver=solver)
    kept = np.ix_(table.any(axis=1), table.any(axis=0))
    table, log_pmf, total = table[kept], fit.log_pmf[kept], table.sum()
    margins = table.sum(axis=1), table.sum(axis=0)
    independent = np.outer(*margins) / total**2

    def statistics(tables: Floats, fits: Floats) -> Floats:
        """Return G² for each table of frequencies, given the logarithm of its fit."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = fits - np.log(independent) if null == "independence" else np.log(tables) - fits
            terms = np.where(tables > 0, tables * ratio, 0)
        return np.asarray(np.maximum(2 * total * terms.sum(axis=(-2, -1)), 0))

    shuffled = random_table(*(margin.astype(np.int64) for margin in margins))
    generator, batch = as_generator(rng), 1 + _BATCH_CELLS // table.size
    group, resampled = max(1, isqrt(_JOINED_CELLS // table.size)), np.zeros(n_resamples)
    with tqdm(total=n_resamples, delay=2, leave=False, disable=not progress) as bar:
        for done in range(0, n_resamples if min(table.shape) > 1 else 0, batch):
            tables = shuffled.rvs(min(batch, n_resamples - done), random_state=generator) / total
            groups = (tables[start : start + group] for start in range(0, len(tables), group))
            fits = np.concatenate([_fit(stack, solver) for stack in groups])
            resampled[done : done + batch] = statistics(tables, fits)
            bar.update(len(tables))
    if null == "mtp2":
        resampled *= _inflation(total * np.exp(log_pmf), total * independent)
    observed = float(statistics(table / total, log_pmf))
    ties = 1e-6 * observed + 1e-7 + 1e-14 * total  # they must count, despite rounding
    extreme = int(np.sum(resampled >= observed - ties))
    return LikelihoodRatioTest(observed, (1 + extreme) / (1 + n_resamples), null, resampled, notes)


def _whole(table: Floats) -> Floats:
    whole = "is not a whole number, and a test needs counts"
    refuse(table != np.round(table), "counts", lambda _: whole)
    if table.sum() > MAX_TOTAL:
        raise InputError(f"counts total {table.sum():.4g}, past a test's limit of {MAX_TOTAL:,}")
    return table


def _fit(tables: Floats, solver: AnySolver) -> Floats:
    """Fit a stack of tables as the diagonal blocks of one, which shares the cost of the call."""
    (count, m, n), each = tables.shape, np.arange(len(tables))
    joined = np.zeros((count, m, count, n))
    joined[each, :, each] = tables
    blocks = Labelled(joined.reshape(count * m, count * n), None, ())
    try:
        fit = LikelihoodStatement(blocks).fit(solver, None, False)
    except NotConvergedError as error:
        raise NotConvergedError(f"on a resampled table, {error}") from None
    return np.asarray(fit.log_pmf.reshape(joined.shape)[each, :, each] + np.log(count))


def _inflation(fitted: Floats, independent: Floats) -> float:
    """Return Bartlett's factor, if above 1, from expected counts under independence to the fit's.

    A cell's mean deviance is 1 at large expected counts and peaks at 1.16 near a count of 1.3. So
    a table that is part sparse can have a larger G² than independence, with all but one of its
    constraints active.
    """
    from scipy.special import kl_div
    from scipy.stats import poisson

    means, outcomes = np.geomspace(1e-6, 100, 200), np.arange(250)[:, None]
    deviance = 2 * np.sum(poisson.pmf(outcomes, means) * kl_div(outcomes, means), axis=0)
    margins = sum(fitted.shape) - 1
    high, low = (np.interp(m, means, deviance).sum() - margins for m in (fitted, independent))
    return max(1.0, high / low) if low > 0.5 else 1.0

"""Fit a table, certify an answer, or get the problem in CVXPY."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from mtp2opt.errors import InputError
from mtp2opt.estimators.functions import Values
from mtp2opt.estimators.likelihood import LikelihoodStatement
from mtp2opt.estimators.results import Fit, FromFit
from mtp2opt.estimators.solved import Solved
from mtp2opt.estimators.statement import AnySolver, Constraints
from mtp2opt.forms.lowering import lower
from mtp2opt.labelled.frames import Layout, align, as_table
from mtp2opt.model.certificate import Certificate


def fit_table(
    counts: Any,
    *,
    constraints: Constraints = None,
    estimator: str = "mle",
    floor: float | None = None,
    solver: AnySolver = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    stop: str = "certificate",
    start: Any = None,
    trace: bool = False,
    **layout: Unpack[Layout],
) -> Fit:
    """Estimate the probabilities of an ordered two-way table, with a certificate of optimality.

    Parameters
    ----------
    counts : 2-D array_like or DataFrame
        Counts, or any non-negative weights. An array is taken as it stands. A DataFrame of pandas
        or polars loses its totals and missing levels, and is asked about if its order is in doubt.
    constraints : list, optional
        Replaces the default, ``[TotallyPositive()]``. An empty list is no constraint.
    estimator : {"mle", "box", "floor"}
        Maximum likelihood; the same within 2/3 and 2 times the raw frequencies; or the same with
        every cell at least `floor`. The last two are renormalised afterwards, as in equations
        (2.8) and (C.3) of Hütter, Mao, Rigollet and Robeva (arXiv 2006.07727).
    floor : float, optional
        The floor estimator's least probability, by default ``exp(-30)``.
    solver : str or callable
        "auto", "dykstra", "knots", "interior", "cellwise", "ecos", "clarabel", "scs", a
        function from the counts to a pmf, or one from a `Form` and `Options` to a `Solution`.
    tol : float, optional
        The certificate's tolerance: by default 1e-8 for our solvers, 1e-4 for SCS, else 1e-5.
    max_iter : int, optional
        The most iterations of each solver tried, in its own unit.
    time_limit : float, optional
        The most seconds in all.
    stop : {"certificate", "paper", "default"}
        Aim for the certificate; use the paper's stop rule (for "cellwise"); or leave a conic
        solver at its own tolerances. The answer is judged in the same way in each case.
    start : Fit or 2-D array_like, optional
        An earlier fit, or a pmf, of the same shape for our solvers to start from.
    trace : bool
        Whether to record each iteration's time and residual in ``Fit.trace``.
    **layout
        `row_order` and `column_order`: the labels from lowest to highest, or "given". `totals`:
        whether to leave out doubtful totals. `index`: whether the first column holds labels.

    Returns
    -------
    Fit
        A pmf that sums to 1 and has passed its certificate.

    Raises
    ------
    InputError
        If an argument is not valid, or the solver cannot take the constraints.
    InfeasibleError
        If the constraints have no solution.
    NotConvergedError
        If no answer passed. Its ``result`` is the best uncertified fit.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> fit = mt.fit_table([[4, 1, 2], [1, 3, 1], [0, 1, 7]])
    >>> fit.pmf.round(4)
    array([[0.2   , 0.0857, 0.0643],
           [0.05  , 0.1143, 0.0857],
           [0.    , 0.05  , 0.35  ]])
    >>> fit.certificate.ok
    True
    """
    statement = LikelihoodStatement(as_table(counts, **layout), constraints, estimator, floor)
    return statement.fit(solver, start, trace, tol, max_iter, time_limit, stop)


def certify(
    counts: Any,
    pmf: Any = None,
    *,
    log_pmf: Any = None,
    constraints: Constraints = None,
    estimator: str | None = None,
    floor: float | None = None,
    tol: float | None = None,
    **layout: Unpack[Layout],
) -> Certificate:
    """Check whether an answer is the estimate that `fit_table` defines, whoever computed it.

    Parameters
    ----------
    counts : 2-D array_like, DataFrame or Fit
        The data. A fit alone is checked against its own, with its multipliers and no solving.
    pmf : 2-D array_like or Fit, optional
        The answer. A fit brings its own constraints and estimator as the defaults. A DataFrame
        is matched to the counts by label; an array is laid out like `Fit.pmf`.
    log_pmf : 2-D array_like, optional
        The answer's logarithm instead, for probabilities that underflow.
    constraints, estimator, floor, **layout
        As for `fit_table`.
    tol : float, optional
        The most that any residual may be, by default 1e-5.

    Returns
    -------
    Certificate
        The verdict and the residuals. An answer with NaN or negative cells fails.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.certify([[1, 3], [3, 1]], [[0.25, 0.25], [0.25, 0.25]]).ok
    True
    >>> mt.certify([[3, 1], [1, 3]], [[0.25, 0.25], [0.25, 0.25]]).ok
    False
    """
    counts, pmf = (given.fit if isinstance(given, FromFit) else given for given in (counts, pmf))
    if any(isinstance(given, Solved) and not isinstance(given, Fit) for given in (counts, pmf)):
        raise InputError("certify takes probabilities; use certify_projection(matrix, answer)")
    if isinstance(counts, Fit):
        pmf = counts if pmf is None and log_pmf is None else pmf
        table = as_table(counts.counts)._replace(labels=counts.labels)
    else:
        table = as_table(counts, **layout)
    if (pmf is None) == (log_pmf is None):
        raise InputError("give the answer as either pmf or log_pmf")
    if not isinstance(pmf, Fit):
        statement = LikelihoodStatement(table, constraints, estimator or "mle", floor)
        given, name = (log_pmf, "log_pmf") if pmf is None else (pmf, "pmf")
        return statement.judge(Values(align(given, table.labels, name), pmf is None), tol)
    fit, constraints = pmf, pmf.constraints if constraints is None else constraints
    if estimator is None:
        estimator, floor = fit.estimator, floor or fit.floor
    statement = LikelihoodStatement(table, constraints, estimator, floor)
    is_same = statement.constraints == fit.constraints
    is_same &= (estimator, floor) == (fit.estimator, fit.floor)
    proof = fit._proof_for(statement.problem) if is_same else None
    certificate = statement.judge(answer := Values.of(fit), tol, proof)
    if certificate.ok and not np.array_equal(answer.table, fit.pmf):  # one of the two was edited
        return statement.judge(Values(fit.pmf), tol, proof)
    return certificate


@dataclass(frozen=True)
class CvxpyModel:
    """An estimator as a CVXPY problem on the full grid.

    Attributes
    ----------
    problem : cvxpy.Problem
        The scaled problem.
    log_pmf : cvxpy.Expression
        Log p in the table's shape; for the box and floor estimators, before renormalising.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.cvxpy_model([[1, 3], [3, 1]]).log_pmf.shape
    (2, 2)
    """

    problem: Any
    log_pmf: Any


def cvxpy_model(
    counts: Any,
    *,
    constraints: Constraints = None,
    estimator: str = "mle",
    floor: float | None = None,
    **layout: Unpack[Layout],
) -> CvxpyModel:
    """Write the problem that `fit_table` solves in CVXPY, to solve or extend by hand.

    The MLE is written with the constraint ``sum(p) <= 1`` rather than a penalty on mass, so
    that a bound on cells added later does not silently lose mass.

    Parameters
    ----------
    counts, constraints, estimator, floor, **layout
        As for `fit_table`.

    Returns
    -------
    CvxpyModel
        The problem, and log p as an expression.

    Examples
    --------
    >>> import cvxpy as cp, numpy as np, mtp2opt as mt
    >>> model = mt.cvxpy_model([[6, 1], [1, 2]])
    >>> capped = [*model.problem.constraints, model.log_pmf <= np.log(0.4)]
    >>> _ = cp.Problem(model.problem.objective, capped).solve(solver="CLARABEL")
    >>> np.exp(model.log_pmf.value).round(3)
    array([[0.4 , 0.15],
           [0.15, 0.3 ]])
    """
    from mtp2opt.forms.conic.model import formulate

    form = lower(
        LikelihoodStatement(as_table(counts, **layout), constraints, estimator, floor).problem
    )
    program = form.rows.program.finite()
    model = formulate(form.problem, program, caps_mass=not form.normalises_afterwards)
    return CvxpyModel(model.problem, (model.variable - model.shift).reshape(form.shape, order="C"))

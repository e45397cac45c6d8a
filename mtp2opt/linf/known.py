"""Quantities that need the true distribution: for planning and for studying bounds."""

import math
from typing import Any

from scipy.special import ndtri

from mtp2opt.linf import bernstein, moments
from mtp2opt.linf.inputs import as_delta, as_distribution, as_size
from mtp2opt.linf.observed import Formula, choose

_FORMULAS: dict[str, Formula] = {
    "moment": moments.known_moment,
    "moment-printed": moments.known_moment_printed,
    "bernstein-ranked": bernstein.known_ranked,
    "bernstein-entropy": bernstein.known_entropy,
    "bernstein-log-n": bernstein.known_log_n,
}
KNOWN_METHODS = tuple(_FORMULAS)


def known_radius(
    p: Any, n: int, *, delta: float = 0.05, method: str = "moment", m: int | None = None
) -> float:
    """Bound the largest error of n draws from a known distribution, at level 1 − delta.

    Observed frequencies are no substitute for `p`: use `radius` on data.

    Parameters
    ----------
    p : array_like, mapping or Series
        The true probabilities.
    n : int
        The number of draws.
    delta : float
        The probability of failure.
    method : str
        One of `KNOWN_METHODS`: "moment" (Theorem 1, repaired), "moment-printed" (its display (9)),
        or Theorem 3 as "bernstein-ranked" (16), "bernstein-entropy" (17) or "bernstein-log-n" (18).
    m : int, optional
        The even order of a moment method. By default it follows from `delta`.

    Examples
    --------
    >>> round(known_radius([0.5, 0.3, 0.15, 0.04, 0.01], 100), 4)
    0.1399
    """
    formula = choose(_FORMULAS, method, m)
    return formula(as_distribution(p), as_size(n), as_delta(delta))


def max_variance(p: Any) -> float:
    """Return v*, the largest p(1 − p).

    Examples
    --------
    >>> max_variance([0.5, 0.25, 0.25])
    0.25
    """
    return bernstein.largest_variance(as_distribution(p))


def ranked_variance(p: Any) -> float:
    """Return V*, the largest p(1 − p)·log(rank + 1), where the likeliest symbol has rank 1.

    Examples
    --------
    >>> round(ranked_variance([0.5, 0.25, 0.25]), 4)
    0.2599
    """
    return bernstein.rank_weighted_variance(as_distribution(p))


def normal_reference(p: Any, n: int, *, delta: float = 0.05) -> float:
    """Return Theorem 8's line: the normal half-width for the likeliest symbol alone.

    It is a scale to compare radii with. It is neither a radius nor a lower bound on one.

    Examples
    --------
    >>> round(normal_reference([0.5, 0.3, 0.2], 100), 3)
    0.098
    """
    likeliest = as_distribution(p)[0]
    return float(-ndtri(as_delta(delta) / 2) * math.sqrt(likeliest * (1 - likeliest) / as_size(n)))

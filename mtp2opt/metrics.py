"""Distances between two pmfs of the same shape, and the paper's measure of dependence."""

import numpy as np
from numpy.typing import ArrayLike

from mtp2opt.arrays import Floats, as_finite, midranks
from mtp2opt.errors import InputError


def hellinger_squared(p: ArrayLike, q: ArrayLike) -> float:
    """Return ``sum((sqrt(p) - sqrt(q)) ** 2)``, which has no factor 1/2 and is at most 2.

    Examples
    --------
    >>> hellinger_squared([1, 0], [0, 1])
    2.0
    """
    a, b = _pair(p, q)
    return float(np.sum((np.sqrt(a) - np.sqrt(b)) ** 2))


def hellinger(p: ArrayLike, q: ArrayLike) -> float:
    """Return the square root of `hellinger_squared`.

    Examples
    --------
    >>> round(hellinger([1, 0], [0, 1]), 4)
    1.4142
    """
    return float(np.sqrt(hellinger_squared(p, q)))


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """Return ``sum(p * log(p / q))``, which is infinite if q misses some of p's support.

    Examples
    --------
    >>> round(kl_divergence([1, 0], [0.5, 0.5]), 4)
    0.6931
    """
    from scipy.special import rel_entr

    a, b = _pair(p, q)
    for name, total in ("p", a.sum()), ("q", b.sum()):
        if abs(total - 1) > 1e-4:  # the sum could then be negative
            raise InputError(f"{name} sums to {total:.6g}, not 1")
    return float(rel_entr(a, b).sum())


def total_variation(p: ArrayLike, q: ArrayLike) -> float:
    """Return half the L1 distance.

    Examples
    --------
    >>> total_variation([1, 0], [0.5, 0.5])
    0.5
    """
    return float(abs(np.subtract(*_pair(p, q))).sum() / 2)


def sup_norm(p: ArrayLike, q: ArrayLike) -> float:
    """Return the largest difference in one cell.

    Examples
    --------
    >>> sup_norm([1, 0, 0], [0.5, 0.25, 0.25])
    0.5
    """
    return float(abs(np.subtract(*_pair(p, q))).max())


def corner_ratio(p: ArrayLike) -> float:
    """Return L(p), the odds ratio of a table's four corners (equation 2.9 of the MTP2 paper).

    It is infinite or NaN where corners are zero.

    Examples
    --------
    >>> corner_ratio([[0.4, 0.1], [0.1, 0.4]])
    16.0
    """
    table = as_finite(p, "p", ndim=2, signed=False)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float((table[0, 0] / table[0, -1]) * (table[-1, -1] / table[-1, 0]))


def rank_correlation(p: ArrayLike) -> float:
    """Return Spearman's correlation of a table's row and column, or 0 if either is constant.

    Examples
    --------
    >>> round(rank_correlation([[4, 1], [1, 4]]), 6)
    0.6
    """
    table = as_finite(p, "p", ndim=2, signed=False)
    table /= table.sum() or 1
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    x, y = midranks(rows), midranks(columns)
    spread = np.sqrt((rows @ x**2) * (columns @ y**2))
    return float(x @ table @ y / spread) if spread else 0.0


def _pair(p: ArrayLike, q: ArrayLike) -> tuple[Floats, Floats]:
    a, b = as_finite(p, "p", signed=False), as_finite(q, "q", signed=False)
    if a.shape != b.shape:
        raise InputError(f"p has shape {a.shape}, but q has {b.shape}")
    return a, b

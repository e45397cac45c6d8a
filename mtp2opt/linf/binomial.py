"""Statements about one proportion that was chosen before seeing the data."""

import math
from typing import Any

import numpy as np
from scipy import special

from mtp2opt.arrays import Floats, Ints, refuse
from mtp2opt.linf.inputs import as_delta, as_size, as_whole


def clopper_pearson(successes: Any, n: int, *, delta: float = 0.05) -> tuple[Floats, Floats]:
    """Return the exact two-sided limits for a binomial proportion, at level 1 − delta.

    Parameters
    ----------
    successes : int or array_like
        The number of successes. Each entry of an array is a separate statement.
    n : int
        The number of trials.
    delta : float
        The probability of failure.

    Examples
    --------
    >>> low, high = clopper_pearson(30, 100)
    >>> print(f"{low:.4f} {high:.4f}")
    0.2124 0.3998
    """
    y, n = _as_trials(successes, n)
    level = as_delta(delta) / 2
    some, not_all = np.maximum(y, 1), np.minimum(y, n - 1)
    low = _confirmed_limit(special.betainc, special.betaincinv, some, n - some + 1, level, 0.0)
    high = _confirmed_limit(
        special.betaincc, special.betainccinv, not_all + 1, n - not_all, level, 1.0
    )
    return np.where(y == 0, 0.0, low)[()], np.where(y == n, 1.0, high)[()]


def binomial_radius(successes: Any, n: int, *, delta: float = 0.05) -> Floats:
    """Return the empirical Bernstein radius of one proportion, equation (5) of the paper.

    The arguments are those of `clopper_pearson`, whose interval is much shorter.

    Examples
    --------
    >>> print(f"{binomial_radius(30, 100):.4f}")
    0.3813
    """
    y, n = _as_trials(successes, n)
    offset = 5 * math.log(2 / as_delta(delta)) / n
    return np.asarray(np.sqrt(offset * (y / n) * (1 - y / n)) + offset)[()]


def thulin_approximation(successes: Any, n: int, *, delta: float = 0.05) -> tuple[Floats, Floats]:
    """Return Thulin's expansion of the `clopper_pearson` limits, which has no guaranteed level.

    Near 0 or n successes its limits can leave [0, 1].

    Examples
    --------
    >>> low, high = thulin_approximation(30, 100)
    >>> print(f"{low:.4f} {high:.4f}")
    0.2110 0.4006
    """
    y, n = _as_trials(successes, n)
    share, z = y / n, -special.ndtri(as_delta(delta) / 2)
    centre = share + ((1 - 2 * share) * z**2 + 0.5 - share) / (3 * n)
    half_width = z * np.sqrt(share * (1 - share) / n) + 0.5 / n
    return centre - half_width, centre + half_width


def _as_trials(successes: Any, n: int) -> tuple[Ints, int]:
    y, n = as_whole(successes, "successes"), as_size(n)
    refuse(y > n, "successes", lambda at: f"is {y[at]}, more than the {n} trials")
    return y, n


def _confirmed_limit(tail: Any, inverse: Any, a: Any, b: Any, level: float, edge: float) -> Floats:
    """Invert a beta tail that vanishes at `edge`, trusting only the forward function.

    SciPy 1.17's inverses can be far off when a shape parameter is 1000.
    """
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    limit = np.array(inverse(a, b, level * (1 - 1e-11)))  # aim outside, past the rounding
    reached = tail(a, b, limit)
    wrong = ~((level * (1 - 1e-6) <= reached) & (reached <= level))
    if wrong.any():
        # Positive floats sort like their bit patterns, so 62 halvings reach neighbouring floats.
        a, b = a[wrong], b[wrong]
        outer, inner = (np.full(a.shape, end).view(np.int64) for end in (edge, 1 - edge))
        for _ in range(62):
            middle = (outer + inner) // 2
            passed = tail(a, b, middle.view(np.float64)) <= level
            outer, inner = np.where(passed, middle, outer), np.where(passed, inner, middle)
        limit[wrong] = outer.view(np.float64)
    return limit

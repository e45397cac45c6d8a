"""Radii from Bernstein's inequality: Theorem 3 for a known p, and Theorem 4 from counts."""

import math

import numpy as np
from scipy.special import entr

from mtp2opt.arrays import Floats, Ints
from mtp2opt.linf.moments import variances


def known_ranked(p: Floats, n: int, delta: float) -> float:
    """Theorem 3, form (16)."""
    return _known(p, n, delta, rank_weighted_variance(p))


def known_entropy(p: Floats, n: int, delta: float) -> float:
    """Theorem 3, form (17)."""
    return _known(p, n, delta, entr(largest_variance(p)))


def known_log_n(p: Floats, n: int, delta: float) -> float:
    """Theorem 3, form (18)."""
    return _known(p, n, delta, largest_variance(p) * math.log(n + 1))


def bernstein(counts: Ints, n: int, delta: float) -> float:
    """Theorem 4 as printed."""
    a, b, v = _offset(n, delta), _scale(n, delta), variances(counts, n).max()
    return a + b * math.sqrt(a) + 1.5 * b * (b + math.sqrt(v))


def bernstein_sharp(counts: Ints, n: int, delta: float) -> float:
    """Theorem 4 with its quadratic inequality solved exactly."""
    a, b, v = _offset(n, delta), _scale(n, delta), variances(counts, n).max()
    return a + b * (b / 2 + math.sqrt(v + a + b * b / 4))


def largest_variance(p: Floats) -> float:
    """Return v*."""
    return float((p * (1 - p)).max())


def rank_weighted_variance(p: Floats) -> float:
    """Return V* of probabilities sorted downwards."""
    return float((p * (1 - p) * np.log(np.arange(len(p)) + 2)).max())


def _known(p: Floats, n: int, delta: float, multiplicity: float) -> float:
    spread = multiplicity + largest_variance(p) * math.log(2 / delta)
    return 2 * math.sqrt(spread / n) + _offset(n, delta)


def _offset(n: int, delta: float) -> float:
    return (4 / 3 * math.log(2 * (n + 1) / delta) + math.log(n)) / n


def _scale(n: int, delta: float) -> float:
    return 2 * math.sqrt(math.log(2 * (n + 1) / delta) / n)

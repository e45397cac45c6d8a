"""Radii from Markov's inequality on the m-th moment: Theorems 1 and 2 and Corollary 2.1.

Each is the m-th root of a sum over k = 1, …, m/2 whose terms overflow, so terms are kept as logs.
"""

import math
from functools import lru_cache

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.errors import InputError
from mtp2opt.linf.inputs import as_size

MARKOV_SHARE = 0.99  # of delta; the rest pays for estimating the power sums
MAX_ORDER = 500


def known_moment(p: Floats, n: int, delta: float, m: int | None = None) -> float:
    """Theorem 1, repaired."""
    m = _order(m, _worst_case_order(delta))
    return _root(_partition_weights(n, m) + _power_sums(p * (1 - p), m), m, delta) / n


def known_moment_printed(p: Floats, n: int, delta: float, m: int | None = None) -> float:
    """Theorem 1 as in display (9), where the root is taken inside the sum."""
    m = _order(m, _worst_case_order(delta))
    terms = _printed_weights(n, m) + _power_sums(p * (1 - p), m) - math.log(delta)
    return float(np.exp(terms / m).sum() / n)


def moment(counts: Ints, n: int, delta: float, m: int | None = None) -> float:
    """Theorem 2, repaired."""
    markov, surprise = _split(n, delta)
    m = _order(m, _worst_case_order(markov))
    k = _powers(m)
    steepest = k * 4 ** (1 - k) * ((2 * k - 2) / (2 * k - 1)) ** (k - 1) / np.sqrt(2 * k - 1)
    slack = np.log(steepest * math.sqrt(2 * surprise / n))
    sums = np.logaddexp(_power_sums(variances(counts, n), m), slack)
    return _root(_partition_weights(n, m) - k * math.log1p(-1 / n) + sums, m, markov) / n


def moment_printed(counts: Ints, n: int, delta: float, m: int | None = None) -> float:
    """Theorem 2 as printed, in the range where it is no smaller than the repaired form."""
    markov, surprise = _split(n, delta)
    m = _order(m, _worst_case_order(markov))
    if not 4 <= m <= 144:
        raise InputError(
            f"'moment-printed' is known to hold only for m from 4 to 144, not m={m}; "
            "choose such an m, or use method 'moment'"
        )
    k = _powers(m)
    change = k / n * 4 ** (1 - k) + 3 * (k / n) ** 3 * 2 ** (5 - 2 * k)
    slack = np.log(change * math.sqrt(n * surprise / 2))
    sums = np.logaddexp(_power_sums(variances(counts, n), m), slack)
    printed = _root(_printed_weights(n, m) - math.log1p(-1 / n) + sums, m, markov) / n
    # That range was found numerically. The maximum makes the level rest on a proof instead.
    return max(printed, moment(counts, n, delta, m))


def moment_simplified(counts: Ints, n: int, delta: float, m: int | None = None) -> float:
    """Corollary 2.1."""
    markov, surprise = _split(n, delta)
    m = _order(m, max(2, 2 * round(-math.log(markov) / 2)))
    observed = _root(_powers(m) * math.log(n) + _power_sums(variances(counts, n), m), m, 1) / n
    decay = n ** (-(1 + 1 / m) / 2) + 24 * n ** (-(1 + 5 / m) / 2)
    slack = math.sqrt(2 * math.exp(1 / math.e)) * surprise ** (1 / (2 * m)) * decay
    return float(m * markov ** (-1 / m) * (observed + slack))


def variances(counts: Ints, n: int) -> Floats:
    """Return p̂(1 − p̂) for each symbol."""
    return counts / n * ((n - counts) / n)


def _split(n: int, delta: float) -> tuple[float, float]:
    """Return δ₁ and log(1/δ₂)."""
    if n < 2:
        raise InputError("the moment methods need at least 2 observations")
    return MARKOV_SHARE * delta, -math.log((1 - MARKOV_SHARE) * delta)


def _worst_case_order(delta: float) -> int:
    return 2 * round(1 - math.log(delta))


def _order(m: int | None, default: int) -> int:
    m = default if m is None else as_size(m, "m")
    if m % 2 or m > MAX_ORDER:
        raise InputError(f"m must be an even number from 2 to {MAX_ORDER}, not {m}")
    return m


def _powers(m: int) -> Floats:
    return np.arange(1.0, m // 2 + 1)


def _root(log_terms: Floats, m: int, delta: float) -> float:
    return math.exp((np.logaddexp.reduce(log_terms) - math.log(delta)) / m)


def _power_sums(v: Floats, m: int) -> Floats:
    """Return log Σ vᵏ for each k."""
    largest = v.max()
    if largest == 0:
        return np.full(m // 2, -np.inf)
    scaled = v / largest
    power, sums = np.ones_like(v), np.empty(m // 2)
    for index in range(m // 2):
        power *= scaled
        sums[index] = power.sum()
    return np.asarray(np.log(sums) + _powers(m) * math.log(largest))


def _printed_weights(n: int, m: int) -> Floats:
    k = _powers(m)
    return np.asarray((m - k) * np.log(k) + k * math.log(n))


@lru_cache(maxsize=256)
def _partition_weights(n: int, m: int) -> Floats:
    """Return the log of the number of ways to give m factors to k of n draws, none getting one."""
    before, partitions = [1] + [0] * (m // 2), [0] * (m // 2 + 1)  # of 0 items and of 1 item
    for items in range(2, m + 1):
        row = [k * partitions[k] + (items - 1) * before[k - 1] for k in range(1, m // 2 + 1)]
        before, partitions = partitions, [0, *row]
    ways = (partitions[k] * math.perm(n, k) for k in range(1, m // 2 + 1))
    return np.array([math.log(count) if count else -math.inf for count in ways])

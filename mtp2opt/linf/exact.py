"""The exact law of the largest deviation between counts and their means, for a known p.

Independent Poisson counts, given that they add up to n, are multinomial (Levin, 1981). So the
tail is a ratio of two convolutions. No step subtracts, and tiny tails keep their digits.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincc

from mtp2opt.arrays import Floats
from mtp2opt.jit import kernel

TIE = 1e-9  # in counts: a deviation this close to the threshold does not exceed it
_NEGLIGIBLE = 1e-42
_POOLED_SHARE = 1e-13


class _Total(NamedTuple):
    """The law of a group's total from `start` on, split by whether any member strayed."""

    start: int
    inside: Floats
    strayed: Floats


class Box:
    """The counts within `reach` of their means, for symbols grouped by probability."""

    def __init__(self, p: Floats, copies: Floats, n: int, reach: float) -> None:
        self.n, self.copies, self.means = n, copies, n * p
        self.low = np.maximum(np.ceil(self.means - reach - TIE), 0)
        self.high = np.minimum(np.floor(self.means + reach + TIE), n)
        self.above = betainc(self.high + 1, n - self.high, p, where=self.high < n, out=0 * p)
        self.below = betaincc(self.low, n - self.low + 1, p, where=self.low > 0, out=0 * p)

    def bracket(self) -> tuple[float, float]:
        """Bound the chance of leaving the box, by negative association and by the union bound."""
        with np.errstate(divide="ignore"):
            stay = min(self.copies @ np.log1p(-side) for side in (self.above, self.below))
        return -math.expm1(stay), float(self.copies @ (self.above + self.below))

    def tail(self) -> float:
        """Return the chance that some count leaves the box."""
        risks = self.copies * (self.above + self.below)
        if not risks.any():
            return 0.0
        order = np.argsort(risks)
        harmless = np.searchsorted(risks[order].cumsum(), _POOLED_SHARE * min(risks.sum(), 1))
        pooled, active = order[:harmless], np.sort(order[harmless:])
        parts = [
            _repeat(_Total(*_poisson(self.means[i], self.low[i], self.high[i])), self.copies[i])
            for i in active
        ]
        rest = _Total(*_poisson(float(self.means[pooled] @ self.copies[pooled]), 0.0, math.inf))
        start, inside, strayed = _join(_join_all(parts), rest, only=self.n)
        return float(strayed[self.n - start] / (inside + strayed)[self.n - start])

    def widest_inside(self) -> float:
        """Return the least reach that gives this box."""
        return float(np.maximum(self.high - self.means, self.means - self.low).max())

    def nearest_outside(self) -> float:
        """Return the least reach that gives a larger box."""
        up = (self.high + 1 - self.means).min(where=self.high < self.n, initial=np.inf)
        return float((self.means - self.low + 1).min(where=self.low > 0, initial=up))


def exact_tail(p: Floats, n: int, t: float) -> float:
    """Return P(D > t)."""
    return Box(*_group(p), n, n * t).tail()


def exact_quantile(p: Floats, n: int, delta: float) -> float:
    """Return the least t with P(D > t) ≤ delta, by a bisection that jumps to the atoms of D."""
    groups = _group(p)
    delta *= 1 + 1e-11  # a tail that equals delta passes, whichever way it was rounded
    low, high = 0.0, float(n)
    while high - low > 4 * TIE:
        box = Box(*groups, n, (low + high) / 2)
        at_least, at_most = box.bracket()
        if at_most <= delta or (at_least <= delta and box.tail() <= delta):
            high = box.widest_inside()
        else:
            low = box.nearest_outside()
    return high / n


def _group(p: Floats) -> tuple[Floats, Floats]:
    values, copies = np.unique(p, return_counts=True)
    return values, copies.astype(np.float64)


def _join_all(parts: list[_Total]) -> _Total:
    half = len(parts) // 2
    return _join(_join_all(parts[:half]), _join_all(parts[half:])) if half else parts[0]


def _repeat(part: _Total, times: float) -> _Total:
    if times == 1:
        return part
    half = _repeat(part, times // 2)
    return _join(_join(half, half), part) if times % 2 else _join(half, half)


def _join(a: _Total, b: _Total, only: int | None = None) -> _Total:
    """Add two independent totals, at every value that matters or at `only` one."""
    start = a.start + b.start
    first, last = (0, len(a.inside) + len(b.inside) - 2) if only is None else (only - start,) * 2
    skipped, inside, strayed = _convolve(a.inside, a.strayed, b.inside, b.strayed, first, last)
    return _Total(start + skipped, inside, strayed)


@kernel
def _poisson(mean: float, low: float, high: float) -> tuple[int, Floats, Floats]:
    """Split a Poisson law by whether the count is in [low, high]."""
    mode, width = int(mean), int(14 * math.sqrt(mean)) + 40
    start = max(mode - width, 0)
    size = mode + width + 1 - start
    inside, strayed = np.zeros(size), np.zeros(size)
    inside[mode - start] = total = 1.0
    for k in range(mode + 1, start + size):
        inside[k - start] = inside[k - start - 1] * mean / k
        total += inside[k - start]
    for k in range(mode, start, -1):
        inside[k - start - 1] = inside[k - start] * k / mean
        total += inside[k - start - 1]
    for i in range(size):
        inside[i] /= total
        if not low <= start + i <= high:
            inside[i], strayed[i] = 0.0, inside[i]
    return _trim(start, inside, strayed)


@kernel
def _convolve(
    a_inside: Floats, a_strayed: Floats, b_inside: Floats, b_strayed: Floats, first: int, last: int
) -> tuple[int, Floats, Floats]:
    """Convolve directly at offsets first..last; an FFT would drown small terms in rounding."""
    inside, strayed = np.zeros(last + 1 - first), np.zeros(last + 1 - first)
    for i in range(len(a_inside)):
        begin, end = max(first - i, 0), min(last + 1 - i, len(b_inside))
        if begin < end:
            stays, strays = a_inside[i], a_strayed[i]
            stay_with, stray_with = b_inside[begin:end], b_strayed[begin:end]
            to_inside, to_strayed = inside[i + begin - first :], strayed[i + begin - first :]
            for j in range(end - begin):
                to_inside[j] += stays * stay_with[j]
                to_strayed[j] += strays * stay_with[j] + (stays + strays) * stray_with[j]
    return _trim(first, inside, strayed)


@kernel
def _trim(start: int, inside: Floats, strayed: Floats) -> tuple[int, Floats, Floats]:
    begin, end = 0, len(inside)
    while end - begin > 1 and inside[begin] + strayed[begin] < _NEGLIGIBLE:
        begin += 1
    while end - begin > 1 and inside[end - 1] + strayed[end - 1] < _NEGLIGIBLE:
        end -= 1
    return start + begin, inside[begin:end], strayed[begin:end]

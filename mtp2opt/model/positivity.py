"""The optimality conditions under total positivity alone, from the data and the answer only.

The multiplier of a minor is the excess of the answer over the data north-west of it.
"""

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.jit import kernel
from mtp2opt.model.staircase import Staircase

# Log odds from which a minor starts a new strip. Any value gives conditions that must hold.
_KNOT = 1e-4


def positivity_residuals(staircase: Staircase, log_pmf: Floats) -> dict[str, float]:
    """Measure how far a pmf is from each condition that characterises the MLE."""
    pmf = np.exp(log_pmf)
    tables = staircase.restrict(log_pmf), staircase.restrict(pmf), staircase.frequencies
    names = "outside support", "margins", "primal", "dual", "gap", "local"
    found = dict(zip(names, _residuals(*tables, staircase.first, staircase.last), strict=True))
    if not staircase.whole:
        found["outside support"] += abs(float(pmf.sum() - tables[1].sum()))
    return found


@kernel
def _residuals(
    theta: Floats, p: Floats, data: Floats, first: Ints, last: Ints
) -> tuple[float, float, float, float, float, float]:
    m, n = data.shape
    outside = margins = primal = dual = gap = 0.0
    multiplier, column_excess, column_mass = np.zeros(n), np.zeros(n), np.zeros(n)
    top, bottom = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(m):
        for j in range(last[i - 1] if i else 0, last[i]):
            top[j] = i
        for j in range(first[i], first[i + 1] if i + 1 < m else n):
            bottom[j] = i + 1
        excess = mass = 0.0
        for j in range(n):
            if not first[i] <= j < last[i]:
                outside += p[i, j]
            elif not abs(theta[i, j]) < np.inf:
                return np.inf, np.inf, np.inf, np.inf, np.inf, np.inf
            excess += p[i, j] - data[i, j]
            mass += data[i, j]
            column_excess[j] += p[i, j] - data[i, j]
            column_mass[j] += data[i, j]
            multiplier[j] += excess
        margins = max(margins, abs(excess) / mass)
        if i + 1 < m:
            for j in range(first[i + 1], last[i] - 1):
                odds = (theta[i + 1, j + 1] - theta[i + 1, j]) - (theta[i, j + 1] - theta[i, j])
                primal, dual = max(primal, -odds), max(dual, -multiplier[j])
                gap += abs(odds * multiplier[j])
    for j in range(n):
        margins = max(margins, abs(column_excess[j]) / column_mass[j])

    flat, local = (theta.ravel(), p.ravel(), data.ravel()), 0.0
    for upwards in (False, True):
        for starts, ends, down, across in ((first, last, n, 1), (top, bottom, 1, n)):
            local = max(local, _strips(*flat, starts, ends, down, across, upwards))
    return outside, margins, primal, dual, gap, local


@kernel
def _strips(
    theta: Floats,
    p: Floats,
    data: Floats,
    first: Ints,
    last: Ints,
    down: int,
    across: int,
    upwards: bool,
) -> float:
    """Return the most log-likelihood per unit of its own mass that rescaling a rectangle gains.

    A rectangle runs from one side of the table to a column cut, and from that cut's previous
    knot to the current line. Heavy cells elsewhere cannot hide an error in a light one.
    """
    lines, width = len(first), last[-1]
    west, east = np.zeros((width, 2)), np.zeros((width, 2))  # the excess and the mass
    room = np.ones(width)  # the log odds at each cut's previous knot
    gain = 0.0
    for step in range(lines - 1):
        i = lines - 1 - step if upwards else step
        upper = i - 1 if upwards else i
        excess = mass = 0.0
        for j in range(last[i] - 1, first[i], -1):
            cell = np.uint64(i * down + j * across)
            excess, mass = excess + (p[cell] - data[cell]), mass + (p[cell] + data[cell])
            east[j - 1, 0] += excess
            east[j - 1, 1] += mass
        excess = mass = 0.0
        for j in range(first[i], last[i] - 1):
            cell = np.uint64(i * down + j * across)
            excess, mass = excess + (p[cell] - data[cell]), mass + (p[cell] + data[cell])
            west[j, 0] += excess
            west[j, 1] += mass
            odds = 1.0  # a minor off the support is no constraint, so it has room
            if first[upper + 1] <= j < last[upper] - 1:
                a = upper * down + j * across
                odds = theta[np.uint64(a)] - theta[np.uint64(a + across)]
                odds -= theta[np.uint64(a + down)] - theta[np.uint64(a + down + across)]
            lighter = west[j, 0] if west[j, 1] < east[j, 1] else -east[j, 0]
            share = lighter / (min(west[j, 1], east[j, 1]) + 1e-300)
            limit = odds if (share > 0) != upwards else room[j]
            gain = max(gain, abs(share) * min(abs(share), limit))
            if odds > _KNOT:
                west[j, 0] = west[j, 1] = east[j, 0] = east[j, 1] = 0.0
                room[j] = odds
    return gain

"""Predict the work of `knots` and `dykstra` on a table.

comparisons/refit_auto.py fits the power laws, each ``scale * x ** power``, to simulated tables.
"""

from math import log1p

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.forms.staircase.support import Staircase
from mtp2opt.jit import summing_kernel

# Knots / (1 + r**2), from 1 + the deviance that the rank correlation r explains.
KNOTS_SCALE, KNOTS_POWER = 7.5, 0.35
# Dykstra's sweeps, from the cells for each knot.
SWEEPS_SCALE, SWEEPS_POWER = 22, 0.5
# The knots at which both methods take equally long, plus the offset, from the cells.
BREAK_EVEN_SCALE, BREAK_EVEN_POWER, BREAK_EVEN_OFFSET = 1.35, 0.55, 40

_SMALL = 400  # cells up to which Dykstra always wins
_KNOTS_PER_OBSERVED_CELL = 0.2  # the most in a sparse table
_CLEARLY_NEGATIVE = 9  # three standard errors, squared


def survey(staircase: Staircase) -> tuple[int, float]:
    """Count the cells of the support, and predict the number of knots."""
    data, margins = staircase.frequencies, (staircase.row_mass, staircase.column_mass)
    if data.size <= _SMALL:
        return data.size, 1.0
    cells, observed, r, size = measure(data, staircase.first, staircase.last, *margins)
    if r < 0 and size * r * r > _CLEARLY_NEGATIVE:
        return cells, 0.0
    guess = KNOTS_SCALE * (1 + r * r) * (1 + deviance(r, size)) ** KNOTS_POWER
    most = observed * max(_KNOTS_PER_OBSERVED_CELL, observed / cells)
    return cells, guess if guess < most else most  # also if extreme weights overflowed


def deviance(correlation: float, size: float) -> float:
    """Return the deviance that a positive correlation explains in a sample."""
    return -size * log1p(-(max(correlation, 0) ** 2))


def sweeps(cells: int, side: int, knots: float) -> float:
    """Predict Dykstra's sweeps. They follow the distance between knots, up to the shorter side."""
    return float(min(SWEEPS_SCALE * (cells / (knots + 1)) ** SWEEPS_POWER, 8 * side + 10))


def break_even_knots(cells: int, side: int) -> float:
    """Return the number of knots up to which `knots` is the faster. It is less in a thin table."""
    square = BREAK_EVEN_SCALE * cells**BREAK_EVEN_POWER - BREAK_EVEN_OFFSET
    return float(min(square, (cells * (8 * side + 10)) ** 0.5 / 4))


@summing_kernel
def measure(
    data: Floats, first: Ints, last: Ints, rows: Floats, columns: Floats
) -> tuple[int, int, float, float]:
    """Count the cells of the support and the observed ones; find r and the sample size.

    The size is read from the table's roughness, which suits rescaled and noise-free tables too.
    """
    m, n = data.shape
    rank, inverse, below, spread = np.empty(n), np.empty(n), -0.5, 0.0
    for j in range(n):
        rank[j], inverse[j], below = below + columns[j] / 2, 1 / columns[j], below + columns[j]
        spread += columns[j] * rank[j] ** 2
    cells = observed = 0
    below, covariance, row_spread, rough, expected = -0.5, 0.0, 0.0, 0.0, 0.0
    for i in range(m):
        cells += last[i] - first[i]
        row_rank, below = below + rows[i] / 2, below + rows[i]
        row_spread += rows[i] * row_rank**2
        for j in range(np.uint64(first[i]), np.uint64(last[i])):
            covariance += data[i, j] * rank[j] * row_rank
            observed += data[i, j] > 0
        if i:
            up, down, weight = 1 / rows[i - 1], 1 / rows[i], min(rows[i - 1], rows[i])
            for j in range(np.uint64(first[i]), np.uint64(max(last[i - 1] - 1, 0))):
                k = j + np.uint64(1)
                west = (data[i, j] * down - data[i - 1, j] * up) * inverse[j]
                east = (data[i, k] * down - data[i - 1, k] * up) * inverse[k]
                variance = (data[i, j] * down**2 + data[i - 1, j] * up**2) * inverse[j] ** 2
                variance += (data[i, k] * down**2 + data[i - 1, k] * up**2) * inverse[k] ** 2
                share = weight * min(columns[j], columns[k])
                rough, expected = rough + share * (east - west) ** 2, expected + share * variance
    size = expected / (rough + 1e-300)
    correlation = min(covariance / np.sqrt(spread * row_spread + 1e-300), 0.999999)
    return cells, observed, correlation, size

"""What ``solver="auto"`` tries, and in which order."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.jit import summing_kernel
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.staircase import Staircase
from mtp2opt.solvers.options import Options, Solver
from mtp2opt.solvers.registry import SOLVERS, installed

_SMALL = 400  # cells up to which Dykstra always wins
_MAX_INTERIOR_CELLS = 250_000  # as a last resort it must not take all the memory


def attempts(problem: Problem) -> Iterator[tuple[str, Solver]]:
    """Yield solvers from the likely fastest on: first with short budgets, then with none."""
    if problem.convex:
        yield from (
            (name, SOLVERS[name]) for name in ("clarabel", "ecos", "scs") if installed(name)
        )
    elif problem.staircase is not None:
        yield from _for_staircase(problem.staircase)
    else:
        program = problem.program
        others = ~np.isin(program.source, problem.minors)
        # Projections are slow on rows of over two cells, and where many cells rest on a floor.
        short = np.diff(program.matrix.indptr)[others].max(initial=0) <= 2
        if short and not (problem.guards and problem.supported.mean() < 0.95):
            yield "dykstra", partial(_dykstra, 100 + 9 * min(problem.shape))
        yield "interior", SOLVERS["interior"]
        yield "dykstra", SOLVERS["dykstra"]


def _for_staircase(staircase: Staircase) -> Iterator[tuple[str, Solver]]:
    """Weigh the sweeps that few knots cost Dykstra against the dense algebra that many cost.

    The constants are fitted to timings of both on simulated tables.
    """
    data = staircase.frequencies
    cells, knots = data.size, 1.0
    if cells > _SMALL:
        margins = staircase.row_mass, staircase.column_mass
        cells, knots = _survey(data, staircase.first, staircase.last, *margins)
    most_sweeps = 8 * min(data.shape) + 10
    break_even = min(1.35 * cells**0.55 - 40, 0.25 * (cells * most_sweeps) ** 0.5)
    if knots < break_even:
        yield "knots", partial(_knots, 1.6 * break_even + 20)
    elif knots < 4 * break_even and cells > 5000:  # a cheap look, in case the guess is wrong
        yield "knots", partial(_knots, break_even / 3)
    sweeps = min(22 * (cells / (knots + 1)) ** 0.5, most_sweeps)
    patience = min(max(1, knots / max(break_even, 50)) ** 2, 20)  # what knots would cost instead
    yield "dykstra", partial(_dykstra, int(patience * (8 * sweeps + 500)))
    yield "knots", partial(_knots, 4 * break_even + 300)
    yield "knots", partial(_knots, 4 * break_even + 300, exacting=True)
    yield "dykstra", SOLVERS["dykstra"]
    yield "knots", SOLVERS["knots"]
    if cells <= _MAX_INTERIOR_CELLS:
        yield "interior", SOLVERS["interior"]


def _dykstra(sweeps: int, problem: Problem, options: Options) -> Solution:
    most = min(sweeps, options.max_iter or sweeps)
    return SOLVERS["dykstra"](problem, Options(options.tol, most, options.deadline))


def _knots(most: float, problem: Problem, options: Options, *, exacting: bool = False) -> Solution:
    from mtp2opt.solvers import knots

    if exacting:  # its slopes are absolute, so very light cells need them down to rounding
        options = Options(options.tol / 1000, min(80, options.max_iter or 80), options.deadline)
    return knots.solve(problem, options, max_knots=min(int(most), knots.MAX_KNOTS))


@summing_kernel
def _survey(
    data: Floats, first: Ints, last: Ints, rows: Floats, columns: Floats
) -> tuple[int, float]:
    """Count the cells of the support, and predict the number of knots.

    On simulated tables that number is near ``7.5 * (1 + r**2) * G ** 0.35``, with G the deviance
    that the rank correlation r explains. The sample size in G is read from the table's roughness,
    so that rescaled counts and noise-free tables are judged rightly. A sparse table has at most
    about one knot for five observed cells.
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
    if correlation < 0 and size * correlation**2 > 9:
        return cells, 0.0
    deviance = -size * np.log1p(-(max(correlation, 0) ** 2))
    guess, most = (
        7.5 * (1 + correlation**2) * (1 + deviance) ** 0.35,
        observed * max(0.2, observed / cells),
    )
    return cells, guess if guess < most else most  # also if extreme weights overflowed

"""What ``solver="auto"`` tries, and in which order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.jit import summing_kernel
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.staircase import Staircase
from mtp2opt.solvers.options import Options, Solver
from mtp2opt.solvers.registry import SOLVERS, installed

_MAX_INTERIOR_CELLS = 250_000  # as a last resort it must not take all the memory


def attempts(problem: Problem) -> Iterator[tuple[str, Solver]]:
    """Yield solvers from the likely fastest on. All but the last give up early."""
    if problem.convex:
        yield from (
            (name, SOLVERS[name]) for name in ("clarabel", "ecos", "scs") if installed(name)
        )
    elif problem.staircase is not None:
        yield from _for_staircase(problem.staircase)
    else:
        program = problem.program
        others = ~np.isin(program.source, problem.minors)
        # Rows on one or two cells project well; longer ones converge too slowly.
        if np.diff(program.matrix.indptr)[others].max(initial=0) <= 2:
            yield "dykstra", partial(_dykstra, 100 + 9 * min(problem.shape))
        yield "interior", SOLVERS["interior"]
        yield "dykstra", SOLVERS["dykstra"]


def _for_staircase(staircase: Staircase) -> Iterator[tuple[str, Solver]]:
    """Weigh the sweeps that few knots cost Dykstra against the dense algebra that many cost."""
    data, first, last = staircase.frequencies, staircase.first, staircase.last
    cells, knots, corners = _survey(data, first, last, staircase.row_mass, staircase.column_mass)
    short, long = sorted(data.shape)
    sweeps = min(22 * (cells / (knots + 1)) ** 0.5, 8 * short)
    lines = knots + corners
    variables = knots + min(short, lines)
    algebra = variables**2 * (8 + (min(long, lines) + 4 * knots) / 60)
    steps = 1 if knots < 1 else 12
    dykstra_ns = 6 * cells * (sweeps + 10)
    knots_ns = 60_000 + 8 * data.size + steps * (50_000 + 0.3 * data.size + algebra / 2)
    if knots_ns < dykstra_ns:
        yield "knots", partial(_knots, int(3 * knots + 60))
    yield "dykstra", partial(_dykstra, int(4 * sweeps + 300))
    yield "knots", SOLVERS["knots"]
    yield "dykstra", SOLVERS["dykstra"]
    if cells <= _MAX_INTERIOR_CELLS:
        yield "interior", SOLVERS["interior"]


def _dykstra(sweeps: int, problem: Problem, options: Options) -> Solution:
    return SOLVERS["dykstra"](
        problem, replace(options, max_iter=min(sweeps, options.max_iter or sweeps))
    )


def _knots(most: int, problem: Problem, options: Options) -> Solution:
    from mtp2opt.solvers import knots

    return knots.solve(problem, options, max_knots=most)


@summing_kernel
def _survey(
    data: Floats, first: Ints, last: Ints, rows: Floats, columns: Floats
) -> tuple[int, float, int]:
    """Count the cells and corners of the support, and predict the number of knots.

    On simulated tables that number is near ``7 * G ** 0.35``, with G the deviance that the
    rank correlation explains. The sample size in G is read from the table's roughness, so that
    rescaled counts and noise-free tables are judged rightly.
    """
    m, n = data.shape
    rank, inverse, below, spread = np.empty(n), np.empty(n), -0.5, 0.0
    for j in range(n):
        rank[j], inverse[j], below = below + columns[j] / 2, 1 / columns[j], below + columns[j]
        spread += columns[j] * rank[j] ** 2
    cells = corners = 0
    below, covariance, row_spread, rough, expected = -0.5, 0.0, 0.0, 0.0, 0.0
    for i in range(m):
        cells += last[i] - first[i]
        row_rank, below = below + rows[i] / 2, below + rows[i]
        row_spread += rows[i] * row_rank**2
        for j in range(np.uint64(first[i]), np.uint64(last[i])):
            covariance += data[i, j] * rank[j] * row_rank
        if i:
            corners += (first[i] != first[i - 1]) + (last[i] != last[i - 1])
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
        return cells, 0.0, corners
    deviance = -size * np.log1p(-(max(correlation, 0) ** 2))
    return cells, min(7 * (1 + deviance) ** 0.35, cells), corners

"""Proximal Newton, with each step projected by accelerated Dykstra over pairs of lines."""

from __future__ import annotations

import numpy as np

from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.staircase import minors_of
from mtp2opt.solvers.newton import linearise, newton_steps, starting_point
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import Projector


def solve(problem: Problem, options: Options) -> Solution:
    """Solve under any linear constraints. An iteration is one sweep over all of them."""
    staircase = problem.staircase
    if staircase is None:
        from mtp2opt.solvers.dykstra_general import Split

        return Split(problem).solve(options)

    live, data, columns = staircase.cells, staircase.frequencies, staircase.column_mass
    width = len(columns)
    if width % 64 == 0:  # a column's cells would share a few cache sets, at five times the cost
        live, data = np.pad(live, ((0, 0), (0, 8))), np.pad(data, ((0, 0), (0, 8)))
        columns = np.pad(columns, (0, 8), "edge")
    margins = staircase.row_mass, columns
    projection = Projector(minors_of(live))
    base, ballast = starting_point(data, live, *margins), np.zeros(data.size)
    state = projection.pair_dual, projection.theta, projection.inverse
    model = base, data.ravel(), live, *margins, 1.0, ballast, *state
    status = next(newton_steps(projection, lambda: linearise(*model), base, live, data, options))
    theta = np.where(live[:, :width], projection.theta.reshape(live.shape)[:, :width], -np.inf)
    return Solution(staircase.expand(theta), iterations=projection.sweeps, status=status)

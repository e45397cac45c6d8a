"""Proximal Newton, with each step projected by accelerated Dykstra over pairs of lines."""

from __future__ import annotations

from functools import partial

import numpy as np

from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.staircase import minors_of
from mtp2opt.solvers import band
from mtp2opt.solvers.newton import linearise, newton_steps
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import Projector


def solve(problem: Problem, options: Options) -> Solution:
    """Solve under any linear constraints. An iteration is one sweep over all of them."""
    staircase = problem.staircase
    if staircase is None:
        from mtp2opt.solvers.dykstra_general import Split

        return Split(problem).solve(options)

    outline = staircase.first, staircase.last
    margins = staircase.row_mass, staircase.column_mass
    stride, live, data, lines, base = band.pack(staircase.frequencies, *outline, *margins)
    projector = Projector(minors_of(staircase.cells), stride)
    state = projector.pair_dual, projector.theta, projector.inverse
    model = base, data, live, lines, stride, 1.0, np.zeros(len(data)), *state
    status = next(newton_steps(projector, partial(linearise, *model), base, live, data, options))
    theta = band.unpack(projector.theta, *outline, stride)
    return Solution(staircase.expand(theta), iterations=projector.sweeps, status=status)

"""Proximal Newton, with each step projected by accelerated Dykstra over pairs of lines."""

from __future__ import annotations

from functools import partial

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.forms.staircase.form import StaircaseForm
from mtp2opt.forms.staircase.support import minors_of
from mtp2opt.model.solution import Solution, Status
from mtp2opt.solvers.options import Candidates, Options
from mtp2opt.solvers.projections.newton import linearise, newton_steps
from mtp2opt.solvers.projections.projector import Projector
from mtp2opt.solvers.staircase import band

_HEAD_UNIT = 2.0**-20  # multiples of this add up with no rounding


def solve(form: StaircaseForm, options: Options) -> Candidates:
    """Solve under total positivity alone. An iteration is one sweep over all the minors."""
    staircase = form.staircase
    outline = staircase.first, staircase.last
    margins = staircase.row_mass, staircase.column_mass
    stride, live, data, lighter, base = band.pack(staircase.frequencies, *outline, *margins)
    projector = Projector(minors_of(staircase.cells), stride)
    dual, linear, heads = projector.pair_dual, data.copy(), None
    if start := options.start:
        band.overwrite(base, staircase.restrict(start.theta), *outline, stride)
        if (multipliers := form.kept_table(start.multipliers)) is not None:
            band.overwrite(dual, multipliers, *outline, stride)

    def iterate(status: Status = Status.OPTIMAL) -> Solution:
        theta = staircase.expand(band.unpack(projector.theta, *outline, stride, -np.inf))
        rest = band.unpack(dual, *outline, stride, 0.0)
        solution = Solution(theta, rest, iterations=projector.sweeps, status=status)
        if heads is not None:
            head = band.unpack(heads, *outline, stride, 0.0)
            solution.multipliers = total = head + rest
            solution.multiplier_tail = rest - (total - head)
        return solution

    state = dual, projector.theta, projector.inverse
    no_proximal, lightest = np.zeros(len(data)), staircase.lightest
    relinearise = partial(linearise, base, linear, live, lighter, stride, 1.0, no_proximal, *state)
    for status in newton_steps(projector, relinearise, iterate, base, live, lightest, options):
        yield iterate(status)
        heads = _split_off_heads(dual, np.zeros(len(dual)) if heads is None else heads)
        linear[:] = data + _times_minors(heads, stride)


def _split_off_heads(dual: Floats, heads: Floats) -> Floats:
    """Move the multipliers' leading digits out of `dual`, which can then resolve light cells.

    A multiplier of 0.1 rounds by 1e-17, which is 1e-5 of a cell of mass 1e-12.
    """
    moved = np.maximum((np.floor(dual / _HEAD_UNIT) - 1) * _HEAD_UNIT, -heads)
    dual -= moved
    return np.asarray(heads + moved)


def _times_minors(multipliers: Floats, stride: int) -> Floats:
    """Return D'z, with D the minors and each multiplier kept at its minor's first cell."""
    across = np.diff(multipliers, prepend=0)
    return across - np.concatenate([np.zeros(stride), across])[: len(across)]

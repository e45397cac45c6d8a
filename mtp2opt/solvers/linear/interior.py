"""A primal-dual interior point method (Mehrotra) for any linear constraints."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import UnsupportedError
from mtp2opt.forms.form import Form, Start
from mtp2opt.forms.linear.infeasibility import Farkas
from mtp2opt.forms.linear.judge import cell_scales
from mtp2opt.forms.rows import compensated
from mtp2opt.model.solution import Solution, Status
from mtp2opt.solvers.linear.mass_cap import linearise_cap, with_cap_row
from mtp2opt.solvers.linear.systems import Pivoted, normal_equations
from mtp2opt.solvers.options import Candidates, Options
from mtp2opt.solvers.serial import serial_blas
from mtp2opt.waiting import OutOfTimeError, wait_for

MAX_STEPS = 200
_PATIENCE = 40  # steps in which the error must halve
# Tuned on the problems of comparisons/speed_constraints.py.
_CORRECTORS, _MAX_CENTRING, _TO_THE_BOUNDARY = 3, 0.2, 0.98
_RIDGE = 1e-9  # a proximal term, relative to a cell's scale, for cells with no curvature
_QUICK_CELLS = 40_000  # a system this small is factored before anyone could interrupt it
_MAX_PIVOTED = 3e7  # cells times the shorter side, which the size of the factors follows
_MAX_START_REACH = 1e12  # beyond it growth is geometric, and no guide to the multipliers
_WARM_SLACK = 1e-3  # how far inside its bound each row of a warm start is put


def solve(form: Form, options: Options, *, pivoted: bool = False) -> Candidates:
    """Solve under any linear constraints, or prove that nothing satisfies them.

    With `pivoted`, steps cost several times more and stay exact on fine grids and in light cells.
    """
    if pivoted and form.cells * min(form.shape) > _MAX_PIVOTED:
        raise UnsupportedError("the table is too large to factor with pivoting")
    with serial_blas():
        path, least, since = CentralPath(form, options, pivoted=pivoted), np.inf, 0
        lightest = form.loss.lightest
        while not options.exhausted(path.steps, MAX_STEPS) and path.steps < since + _PATIENCE:
            before = path.error
            if not path.step():
                break
            if path.error < least / 2:
                least, since = path.error, path.steps
            # A tight row with no multiplier leaves an error in p of the gap's square root.
            is_near = path.error < options.tol and path.moved < 100 * options.tol
            # While steps still gain digits, go on until the barrier no longer moves light cells.
            if is_near and (path.barrier < options.tol * lightest or path.error > before / 10):
                yield path.iterate()
            elif options.callback:
                options.callback(path.iterate())
        yield path.iterate(options.exhausted(path.steps, MAX_STEPS) or Status.STALLED)


class _Step(NamedTuple):
    """A direction, and the longest step along it that keeps slacks and multipliers positive."""

    theta: Floats
    slack: Floats
    dual: Floats
    length: float


class CentralPath:
    """The iterate on the used cells: theta, and the slack and multiplier of each row.

    The loss is linearised at `base`, which follows theta but moves as p would. Keeping the two
    apart stops the exponential from jamming the steps. Theta and the multipliers have tails, so
    that the residuals that the steps remove are exact.
    """

    def __init__(self, form: Form, options: Options, *, pivoted: bool = False) -> None:
        self.form, self.program, self.deadline, self.steps = form, form.program, options.deadline, 0
        program, loss = self.program, form.loss
        self.used, self.farkas = program.used, Farkas(program, form.caps_mass)
        self.live, self.count = program.live[self.used], len(program.bound)
        rows = program.matrix[:, self.used], program.bound, program.equality
        columns = self.used.nonzero()[0] % form.shape[-1]
        self.system = Pivoted(rows[0]) if pivoted else normal_equations(rows[0], columns)
        self.matrix, self.bound, free = with_cap_row(*rows) if form.caps_mass else rows
        self.is_inequality, self.linear = 1.0 * ~free, loss.linear[self.used]
        self.squares = self.matrix.power(2)
        if form.caps_mass:
            self.squares.data[-len(self.live) :] = 0

        typical, margins = 1 / program.live.sum(), (loss.weights.sum(1), loss.weights.sum(0))
        lighter = np.minimum.outer(*(np.where(mass > 0, mass, 1) for mass in margins))
        self.most_scale = np.minimum(lighter, typical).ravel()[self.used]
        # The multipliers grow with the departure from independence.
        departure = loss.has_mass * float(np.linalg.norm(loss.weights - np.outer(*margins)))
        self._start(loss.start(typical), max(typical, departure / 10), options.start)
        if pivoted:  # multipliers add up along the table as errors do, and too low a start jams
            reach = program.sensitivities[0]
            self.dual[: self.count] *= np.where(reach < _MAX_START_REACH, reach, 1)
        self._linearise()

    def _start(self, theta: Floats, guess: float, start: Start | None) -> None:
        """Begin inside all bounds, near `start` or else `theta`, with multipliers near `guess`."""
        z = self.form.kept_multipliers(start.multipliers if start else None)
        if start:
            theta = np.where(np.isfinite(start.theta.ravel()), start.theta.ravel(), theta)
        self.theta = np.clip(theta, self.farkas.low, self.farkas.high)[self.used]
        least_slack = 1 if z is None else _WARM_SLACK
        self.slack = np.maximum(self.matrix @ self.theta - self.bound, least_slack)
        self.dual = guess * least_slack**2 * self.is_inequality / self.slack
        self.slack *= self.is_inequality
        if z is not None:
            self.dual[: self.count] += z
        if self.form.caps_mass:
            self.slack[-1] = guess * least_slack
            self.dual[-1] = max(start.price if start else 1, 0.1)
        self.base = self.theta.copy()
        self.theta_tail, self.dual_tail = np.zeros(len(self.theta)), np.zeros(len(self.dual))

    def iterate(self, status: Status = Status.OPTIMAL) -> Solution:
        """Return the present iterate."""
        multipliers = self.dual[: self.count].copy()
        solution = self.program.solution(self._on_grid(self.theta), multipliers, self._mass_dual())
        solution.theta_tail = self._on_grid(self.theta_tail)
        solution.multiplier_tail = self.dual_tail[: self.count].copy()
        solution.iterations, solution.status = self.steps, status
        return solution

    @np.errstate(all="ignore")  # a step that overflows is refused below
    def step(self) -> bool:
        """Take a predictor-corrector step, and say whether that was possible."""
        self.pivot = np.where(self.is_inequality, self.dual, 1)
        # A proximal term on the multipliers lets rows be dependent, and does not move the solution.
        scale = abs(self.dual) + 1 / (self.squares @ (1 / self.curvature) + 1)
        self.stiffness = 1 / (self.slack / self.pivot + self.system.softness / scale)
        try:
            self._factor()
        except (np.linalg.LinAlgError, OutOfTimeError):
            return False
        step = self._direction(np.zeros(len(self.slack)))
        if (gap := float(self.slack @ self.dual)) > 0:
            step = self._corrected(step, gap)
        if not np.isfinite(step.theta.sum() + step.dual.sum() + step.slack.sum()):
            return False
        self._move(min(1, _TO_THE_BOUNDARY * step.length), step.theta, step.slack, step.dual)
        return True

    def _direction(self, target: Floats) -> _Step:
        """Aim at ``slack * dual = target``."""
        slack, pivot = self.slack, self.pivot
        move, d_dual = self._solve(-self.stationarity, target / pivot - slack - self.primal)
        d_slack = (target - slack * d_dual) / pivot - slack
        shrink = max(
            -(d_slack / np.where(self.is_inequality, slack, 1)).min(initial=0),
            -(d_dual * self.is_inequality / pivot).min(initial=0),
        )
        return _Step(move, d_slack, d_dual, 1 / max(shrink, 1e-9))

    def _corrected(self, step: _Step, gap: float) -> _Step:
        """Add Mehrotra's corrector, then Gondzio's for rows that would stray on a longer step."""

        def products(length: float) -> Floats:
            slack, dual = self.slack + length * step.slack, self.dual + length * step.dual
            return np.asarray(slack * dual)

        length = min(step.length, 1)
        centring = min((products(length).sum() / gap) ** 3, _MAX_CENTRING)
        # The gap must not close before the rest converges, or the iterate sticks to a face.
        aim = max(centring * gap, min(gap / 2, 1e-3 * self.mismatch)) / self.is_inequality.sum()
        target = self.is_inequality * (aim - length * step.slack * step.dual)
        step = self._direction(target)
        for _ in range(_CORRECTORS):
            if step.length > 0.9:
                break
            strayed = products(length := min(1, 2 * step.length + 0.2))
            change = np.maximum(np.clip(strayed, aim / 10, 10 * aim) - strayed, -10 * aim)
            longer = self._direction(target := target + self.is_inequality * change / length)
            if not longer.length > step.length:
                break
            step = longer
        return step

    def _move(self, length: float, move: Floats, d_slack: Floats, d_dual: Floats) -> None:
        self.base += np.log(np.maximum(1 + length * (self.theta + move - self.base), 0.1))
        compensated.add(self.theta, self.theta_tail, length * move)
        compensated.add(self.dual, self.dual_tail, length * d_dual)
        self.slack += length * d_slack
        self.moved, self.steps = length * abs(move) @ self.curvature, self.steps + 1
        before = self.infeasibility
        self._linearise()
        if self.infeasibility > max(1e-9, before / 2):
            for multipliers in self.dual, d_dual:
                self.farkas.check(multipliers[: self.count])

    def _linearise(self) -> None:
        loss, matrix = self.form.loss, self.matrix
        if loss.is_quadratic:
            self.base = self.theta.copy()
        base = self._on_grid(self.base)
        slope, curvature = loss.derivatives(base, self.program.live, self._mass_dual())
        scales = np.minimum(cell_scales(loss, curvature)[self.used], self.most_scale)
        slope, curvature = slope[self.used], curvature[self.used]
        if self.form.caps_mass:
            self.mass = linearise_cap(matrix, self.bound, self.base, self.live)
            slope = slope - curvature  # that part now comes from the cap's row
        lag = curvature * (self.theta - self.base + self.theta_tail)  # from base's slope to theta's
        z = self.dual, self.dual_tail
        implied, _ = compensated.product(matrix, *z, self.linear, transposed=True)
        self.stationarity, self.curvature = slope - implied + lag, curvature + _RIDGE * scales
        inside, _ = compensated.product(matrix, self.theta, self.theta_tail, -self.bound)
        self.primal = inside - self.slack
        self.infeasibility = abs(self.primal).max(initial=0)
        self.mismatch = abs(lag) @ np.minimum(abs(self.theta - self.base), 1)
        residual = max(abs(self.stationarity).sum(), self.infeasibility)
        gap = float(self.slack @ self.dual)
        self.error, self.barrier = float(max(residual, self.mismatch, gap)), gap / (self.count or 1)

    def _factor(self) -> None:
        factor = partial(self.system.factor, self.curvature, self.stiffness[: self.count])
        if len(self.theta) <= _QUICK_CELLS:
            factor()
        else:
            wait_for(factor, self.deadline, "a matrix was factored")
        if self.form.caps_mass:
            self.response = self.system.solve(self.mass, np.zeros(self.count))

    def _solve(self, right: Floats, shortfall: Floats) -> tuple[Floats, Floats]:
        """Solve the Newton system, with the cap's dense row eliminated last."""
        move, d_dual = self.system.solve(right, shortfall[: self.count])
        if not self.form.caps_mass:
            return move, d_dual
        cells, rows = self.response
        change = (shortfall[-1] + self.mass @ move) / (1 / self.stiffness[-1] + self.mass @ cells)
        return move - change * cells, np.r_[d_dual - change * rows, change]

    def _mass_dual(self) -> float:
        return float(self.dual[-1]) if self.form.caps_mass else 1.0

    def _on_grid(self, values: Floats) -> Floats:
        grid = np.zeros(self.used.size)
        grid[self.used] = values
        return grid

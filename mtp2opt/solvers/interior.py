"""A primal-dual interior point method (Mehrotra) for any linear constraints."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.model.certificate import judge
from mtp2opt.model.infeasibility import Farkas
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.mass_cap import linearise_cap, with_cap_row
from mtp2opt.solvers.normal import normal_equations
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.serial import serial_blas

_MAX_STEPS = 200
# Proximal terms, relative to a row's and a typical cell's weight. They let rows be dependent
# and cells have no curvature, and do not move the solution.
_SOFTNESS, _RIDGE = 1e-8, 1e-9


@serial_blas()
def solve(problem: Problem, options: Options) -> Solution:
    """Solve under any linear constraints, or prove that nothing satisfies them."""
    path = _CentralPath(problem)
    best, least, patience = path.solution(), np.inf, 0
    while not (limit := options.exhausted(path.steps, _MAX_STEPS)):
        if patience > 12 or not path.step():
            break
        if path.error < options.tol:
            solution = path.solution()
            error = judge(problem, solution, options.tol, whole=False).error
            # Where a row is tight but idle, p converges only as the square root of the gap.
            if error < options.tol / 4 and path.moved < 100 * options.tol:
                return solution
            best, least, patience = (
                (solution, error, 0) if error < least else (best, least, patience + 1)
            )
    best = best if least < np.inf else path.solution()
    return replace(best, status="optimal" if least <= options.tol else limit or "stalled")


@serial_blas()
def prove_infeasible(problem: Problem, options: Options) -> None:
    """Raise `InfeasibleError` if there is a proof, and return once a feasible point is found."""
    program = problem.program
    uniform = np.full(program.live.size, -np.log(program.live.size))
    if program.violation(program.slack(uniform)) > 1e-12:
        path = _CentralPath(problem)
        while path.steps < _MAX_STEPS and options.seconds_left > 0 and path.step():
            if path.infeasibility < 1e-10:
                return


class FeasibilityWatch:
    """Asks once whether there is a solution at all, when a projection method is slow to find it."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options, self.asked = problem, options, False

    def look(self, sweeps: int) -> None:
        """Raise `InfeasibleError` if it is time to ask, and the answer is no."""
        # By then the sweeps have cost about as much as asking will.
        if sweeps > 200 + 10 * min(self.problem.shape) and not self.asked:
            self.asked = True
            prove_infeasible(self.problem, self.options)


class _CentralPath:
    """The iterate, on the used cells.

    The loss is linearised at `base`, which follows theta but moves as p would. Keeping the two
    apart stops the exponential from jamming the steps.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.program, self.steps = problem, problem.program, 0
        program, loss = self.program, problem.loss
        self.used, self.farkas = program.used, Farkas(problem)
        self.live, self.typical = program.live[self.used], 1 / program.live.sum()
        rows = program.matrix[:, self.used], program.bound, program.equality
        self.system = normal_equations(rows[0], self.used.nonzero()[0] % problem.shape[1])
        self.matrix, self.bound, free = with_cap_row(*rows) if problem.caps_mass else rows
        self.transposed, self.signed = self.matrix.T, 1.0 * ~free
        self.squares = self.matrix.power(2)
        if problem.caps_mass:
            self.squares.data[-len(self.live) :] = 0

        margins = loss.weights.sum(axis=1), loss.weights.sum(axis=0)
        lines = [np.where(mass > 0, mass, 1) for mass in margins]
        self.ridge = _RIDGE * np.minimum(np.minimum.outer(*lines), self.typical).ravel()[self.used]
        force = self.typical  # a guess at the multipliers, which grow with the data's roughness
        if isinstance(loss, Squares):
            self.theta = loss.target.ravel()[self.used]
        else:
            force = max(force, 0.1 * np.linalg.norm(loss.weights - np.outer(*margins)))
            self.theta = np.log((loss.weights.ravel()[self.used] + self.typical) / 2)
        self.theta = np.clip(self.theta, self.farkas.low[self.used], self.farkas.high[self.used])
        self.base = self.theta.copy()
        self.slack = np.maximum(self.matrix @ self.theta - self.bound, 1) * self.signed
        self.dual = force * self.signed / np.maximum(self.slack, 1)
        if problem.caps_mass:
            self.slack[-1], self.dual[-1] = force, 1
        self._linearise()

    def solution(self) -> Solution:
        """Return the present iterate."""
        theta = self._on_grid(self.theta).reshape(self.problem.shape)
        rows = len(self.program.bound)
        return Solution(theta, self.dual[:rows].copy(), self._price(), self.steps)

    @np.errstate(all="ignore")  # a step that overflows is refused below
    def step(self) -> bool:
        """Take a predictor-corrector step, and say whether that was possible."""
        slack, dual, signed = self.slack, self.dual, self.signed
        pivot = np.where(signed, dual, 1)
        self.curvature += self.ridge
        scale = abs(dual) + 1 / (self.squares @ (1 / self.curvature) + 1)
        self.stiffness = 1 / (slack / pivot + _SOFTNESS / scale)
        try:
            self._factor()
        except np.linalg.LinAlgError:
            return False

        def direction(target: Floats) -> tuple[Floats, Floats, Floats, float]:
            """Aim at ``slack * dual = target``, and find the longest step that stays inside."""
            shortfall = target / pivot - slack - self.primal
            move = self._solve(self.transposed @ (self.stiffness * shortfall) - self.stationarity)
            d_dual = self.stiffness * (shortfall - self.matrix @ move)
            d_slack = (target - slack * d_dual) / pivot - slack
            shrink = max(
                -(d_slack / np.where(signed, slack, 1)).min(initial=0),
                -(d_dual * signed / pivot).min(initial=0),
            )
            return move, d_slack, d_dual, 1 / max(shrink, 1e-9)

        gap, count = slack @ dual, max(signed.sum(), 1)
        move, d_slack, d_dual, length = direction(np.zeros(len(slack)))
        if gap > 0:
            length = min(length, 1)
            centring = ((slack + length * d_slack) @ (dual + length * d_dual) / gap) ** 3
            # The gap must not close before the rest converges, or the iterate sticks to a face.
            aim = max(centring * gap, min(gap / 2, 1e-3 * self.mismatch))
            move, d_slack, d_dual, length = direction(
                signed * (aim / count - length * d_slack * d_dual)
            )
        length = min(1, 0.995 * length)
        if not np.isfinite(move.sum() + d_dual.sum() + d_slack.sum()):
            return False
        self.base += np.log(np.maximum(1 + length * (self.theta + move - self.base), 0.1))
        self.theta += length * move
        self.moved = length * abs(move) @ self.curvature
        self.slack, self.dual = slack + length * d_slack, dual + length * d_dual
        self.steps += 1
        before = self.infeasibility
        self._linearise()
        if self.infeasibility > max(1e-9, before / 2):
            for multipliers in self.dual, d_dual:
                self.farkas.check(multipliers[: len(self.program.bound)])
        return True

    def _linearise(self) -> None:
        loss, live, price = self.problem.loss, self.program.live, self._price()
        if isinstance(loss, Squares):
            self.base = self.theta.copy()
        gradient, curvature = loss.derivatives(self._on_grid(self.base), live, price)
        gradient, self.curvature = gradient[self.used], curvature[self.used]
        if self.problem.caps_mass:
            self.mass = linearise_cap(self.matrix, self.bound, self.base, self.live)
            gradient -= self.curvature  # that part now comes from the cap's row
        lag = self.curvature * (self.theta - self.base)
        self.stationarity = gradient + lag - self.transposed @ self.dual
        self.primal = self.matrix @ self.theta - self.bound - self.slack
        self.infeasibility = abs(self.primal).max(initial=0)
        self.mismatch = abs(lag) @ np.minimum(abs(self.theta - self.base), 1)
        residual = max(abs(self.stationarity).sum(), self.infeasibility)
        self.error = max(residual, self.mismatch, self.slack @ self.dual)

    def _factor(self) -> None:
        rows = len(self.program.bound)
        self.system.factor(self.curvature, self.stiffness[:rows])
        if self.problem.caps_mass:
            self.response = self.system.solve(self.mass)

    def _solve(self, right: Floats) -> Floats:
        move = self.system.solve(right)
        if self.problem.caps_mass:  # Sherman and Morrison's formula adds the dense row
            scale = 1 / self.stiffness[-1] + self.mass @ self.response
            move -= self.response * (self.mass @ move / scale)
        return move

    def _price(self) -> float:
        return float(self.dual[-1]) if self.problem.caps_mass else 1.0

    def _on_grid(self, values: Floats) -> Floats:
        grid = np.full(self.used.size, -np.inf)
        grid[self.used] = values
        return grid

"""Proximal Newton, with each step projected by accelerated Dykstra over pairs of lines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.model.certificate import judge
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.staircase import Staircase, minors_of
from mtp2opt.solvers.newton import linearise, move, starting_point
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import Projection, SparseRows

_MAX_SWEEPS, _MAX_STEPS = 200_000, 1000


def solve(problem: Problem, options: Options) -> Solution:
    """Solve under any linear constraints. An iteration is one sweep over all of them."""
    if problem.staircase is not None:
        return _solve_staircase(problem.staircase, options)
    return _Layout(problem).solve(options)


def _solve_staircase(staircase: Staircase, options: Options) -> Solution:
    live, data = staircase.cells, staircase.frequencies
    margins = staircase.row_mass, staircase.column_mass
    projection = Projection(minors_of(live))
    base, force = starting_point(data, live, *margins), data.ravel()
    state = projection.pair_dual, projection.theta, projection.inverse
    linearise(base, force, live, *margins, 1.0, *state)
    status = "stalled"
    for verdict in _newton_steps(projection, base, live, data, options):
        if verdict:
            status = verdict
            break
        linearise(base, force, live, *margins, 1.0, *state)
    theta = np.where(live, projection.theta.reshape(live.shape), -np.inf)
    return Solution(staircase.expand(theta), iterations=projection.sweeps, status=status)


def _newton_steps(
    projection: Projection, base: Floats, live: Mask, data: Floats, options: Options
) -> Iterator[str | None]:
    """Project and move `base`, then yield a reason to stop or None; the caller linearises."""
    size, target = 1.0, options.tol / 10
    light = np.log(data.min(where=data > 0, initial=1))
    for _ in range(_MAX_STEPS):
        # Newton's error squares at each step, so a projection need be no better than that.
        tol = max(0.1 * min(size, 1) ** 2, target)
        left = (options.max_iter or _MAX_SWEEPS) - projection.sweeps
        change = projection.run(tol, min(max(200, projection.sweeps), left), options)
        size, multipliers = move(base, projection.theta, live, projection.pair_dual, light)
        if not np.isfinite(size + multipliers):
            return
        # The gap is the multipliers times the error in the log odds.
        target = min(target, options.tol / max(multipliers, 10))
        if change <= target and size**2 <= target:
            yield "optimal"
            target /= 4  # the caller was not satisfied
        if limit := options.exhausted(projection.sweeps, _MAX_SWEEPS):
            yield limit
        yield None


class _Layout:
    """A general problem split into the minors, which go in pairs of lines, and the other rows."""

    def __init__(self, problem: Problem) -> None:
        from scipy import sparse

        self.problem, program = problem, problem.program
        m, n = problem.shape
        # Negative dependence is positive dependence with the columns reversed.
        self.order = np.arange(m * n).reshape(m, n)[:, :: problem.dependence or 1].ravel()
        self.is_minor = program.source == next(iter(problem.minors), -1)
        firsts = program.matrix.indices[program.matrix.indptr[:-1][self.is_minor]]
        self.corners = self.order[firsts] - (problem.dependence < 0)
        minors = np.zeros((m, n), bool)
        minors.flat[self.corners] = True

        others = program.select(~self.is_minor)
        self.matrix = others.matrix[:, self.order]
        rows = self.matrix, others.bound, others.equality
        if problem.caps_mass:  # one more row, the cap linearised, is filled in at each step
            matrix = sparse.vstack([self.matrix, sparse.csr_array(np.ones((1, m * n)))], "csr")
            rows = matrix, np.r_[others.bound, 0], np.r_[others.equality, False]
        self.rows = SparseRows(*rows)
        self.projection = Projection(np.ascontiguousarray(minors[:-1, :-1]), self.rows)

    def solve(self, options: Options) -> Solution:
        """Iterate until the judge is satisfied, since vanished cells converge at their own pace."""
        from mtp2opt.solvers.interior import FeasibilityWatch

        loss, watch = self.problem.loss, FeasibilityWatch(self.problem, options)
        steps = self._project(loss, options) if isinstance(loss, Squares) else self._fit(options)
        for verdict in steps:
            if verdict:
                solution = self._solution(verdict)
                if verdict != "optimal" or judge(
                    self.problem, solution, options.tol / 4, whole=False
                ):
                    return solution
            watch.look(self.projection.sweeps)
        return self._solution("stalled")

    def _project(self, loss: Squares, options: Options) -> Iterator[str | None]:
        projection, tol = self.projection, options.tol / 10
        projection.theta[:] = self._arrange(loss.target).ravel()
        projection.inverse[:] = 1 / self._arrange(loss.weights).ravel()
        while tol > 1e-16 and not (limit := options.exhausted(projection.sweeps, _MAX_SWEEPS)):
            left = (options.max_iter or _MAX_SWEEPS) - projection.sweeps
            done = not projection.run(tol, min(max(1000, projection.sweeps), left), options) > tol
            yield "optimal" if done else None
            tol /= 4 if done else 1
        yield limit

    def _fit(self, options: Options) -> Iterator[str | None]:
        projection, ordinary = self.projection, self.matrix.shape[0]
        data, live = self._arrange(self.problem.loss.weights), self._live()
        margins = [np.maximum(mass, mass[mass > 0].min()) for mass in (data.sum(1), data.sum(0))]
        base, transposed = np.log(np.outer(*margins)).ravel(), self.matrix.T
        projection.row_dual[ordinary:] = 1

        def relinearise() -> None:
            if self.problem.caps_mass:
                mass = np.exp(np.where(live.ravel(), base, -np.inf))
                self.rows.matrix.data[-len(mass) :] = -mass
                self.rows.table[-1, 0] = mass.sum() - 1 - mass @ base
            force = data.ravel() + transposed @ projection.row_dual[:ordinary]
            state = projection.pair_dual, projection.theta, projection.inverse
            linearise(base, force, live, margins[0], margins[1], self._price(), *state)

        relinearise()
        for verdict in _newton_steps(projection, base, live, data, options):
            yield verdict
            if not verdict:
                relinearise()

    def _arrange(self, table: Floats) -> Floats:
        """Go between the user's order of columns and ours; the map is its own inverse."""
        return table.ravel()[self.order].reshape(self.problem.shape)

    def _live(self) -> Mask:
        return self.problem.program.live[self.order].reshape(self.problem.shape)

    def _price(self) -> float:
        return float(self.projection.row_dual[-1]) if self.problem.caps_mass else 1.0

    def _solution(self, status: str) -> Solution:
        projection, multipliers = self.projection, np.empty(len(self.is_minor))
        multipliers[self.is_minor] = projection.pair_dual[self.corners]
        multipliers[~self.is_minor] = projection.row_dual[: self.matrix.shape[0]]
        theta = self._arrange(projection.theta)
        return Solution(theta, multipliers, self._price(), projection.sweeps, status)

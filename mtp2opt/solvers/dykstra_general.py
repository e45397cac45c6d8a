"""The Dykstra solver beyond total positivity alone: other rows, a cap on mass, least squares."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.model.certificate import judge
from mtp2opt.model.infeasibility import cell_bounds
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.interior import FeasibilityWatch
from mtp2opt.solvers.mass_cap import linearise_cap, with_cap_row
from mtp2opt.solvers.newton import linearise, newton_steps
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import Projector, SparseRows
from mtp2opt.solvers.serial import serial_blas

Cells = TypeVar("Cells", Floats, Mask)


class Split:
    """A problem split into the minors, which go in pairs of lines, and the other rows.

    If `cellwise`, the minors go one at a time like any other row, with no momentum.
    """

    def __init__(self, problem: Problem, *, cellwise: bool = False) -> None:
        self.problem, self.cellwise, program = problem, cellwise, problem.program
        m, n = problem.shape
        # Negative dependence is positive dependence with the columns reversed.
        self.order = np.arange(m * n).reshape(m, n)[:, :: problem.dependence or 1].ravel()
        self.is_minor = np.isin(program.source, [] if cellwise else problem.minors[:1])
        firsts = program.matrix.indices[program.matrix.indptr[:-1][self.is_minor]]
        self.corners = self.order[firsts] - (problem.dependence < 0)
        minors = np.zeros((m, n), bool)
        minors.flat[self.corners] = True

        others = program.select(~self.is_minor)
        self.matrix = others.matrix[:, self.order]
        rows = self.matrix, others.bound, others.equality
        self.rows = SparseRows(*(with_cap_row(*rows) if problem.caps_mass else rows))
        self.projector = Projector(minors[:-1, :-1].copy(), n, self.rows, momentum=not cellwise)

    @serial_blas()
    def solve(self, options: Options) -> Solution:
        """Iterate until the judge is satisfied, as cells with ballast converge only linearly."""
        loss, self.watch = self.problem.loss, FeasibilityWatch(self.problem, options)
        stops = self._project(loss, options) if isinstance(loss, Squares) else self._fit(options)
        while True:
            solution = self._solution(next(stops))
            if solution.status != "optimal":
                return solution
            if judge(self.problem, solution, options.tol / 4, whole=False).ok:
                return solution

    def _project(self, loss: Squares, options: Options) -> Iterator[str]:
        projector, tol = self.projector, options.tol / 10
        projector.theta[:] = self._arrange(loss.target)
        projector.inverse[:] = 1 / self._arrange(loss.weights)
        while tol > 1e-16:
            if not projector.run(tol, options) > tol:
                yield "optimal"
                tol /= 4
            if limit := projector.exhausted(options):
                yield limit
            self.watch.look(projector.sweeps)
        yield "stalled"

    def _fit(self, options: Options) -> Iterator[str]:
        problem, projector, ordinary = self.problem, self.projector, self.matrix.shape[0]
        data, live = self._arrange(problem.loss.weights), self._arrange(problem.program.live)
        sums = (data.reshape(problem.shape).sum(axis) for axis in (1, 0))
        rows, columns = (np.maximum(mass, mass[mass > 0].min()) for mass in sums)
        lines = np.minimum.outer(rows, columns).ravel()
        # A cell that only the other rows hold up starts at its lower bound, if it has one.
        loose = ~self._arrange(problem.supported)
        low = self._arrange(cell_bounds(problem.program)[1])
        start = data if self.cellwise else np.add.outer(np.log(rows), np.log(columns)).ravel()
        base = np.where(loose & np.isfinite(low), low, start)
        transposed, fading, rate = self.matrix.T, 0.1, 0.8
        projector.row_dual[ordinary:] = 1

        def relinearise() -> None:
            nonlocal fading
            self.watch.look(projector.sweeps)
            if problem.caps_mass:
                linearise_cap(self.rows.matrix, self.rows.table[:, 0], base, live)
            # Projections pass a push through a nearly massless cell too slowly, so such cells
            # carry ballast. It must fade where they have yet to sink to their own level.
            fading = max(rate * fading, 1e-9)
            ballast = np.where(live, fading, 1e-2) * loose / data.size
            force = data + transposed @ projector.row_dual[:ordinary]
            state = projector.pair_dual, projector.theta, projector.inverse
            linearise(base, force, live, lines, len(columns), self._price(), ballast, *state)

        for stop in newton_steps(projector, relinearise, base, live, data, options):
            yield stop
            rate = 0.3  # all else has settled

    def _arrange(self, table: Cells) -> Cells:
        """Flatten, going between the user's order of columns and ours in either direction."""
        return table.ravel()[self.order]

    def _price(self) -> float:
        return float(self.projector.row_dual[-1]) if self.problem.caps_mass else 1.0

    def _solution(self, status: str) -> Solution:
        projector, multipliers = self.projector, np.empty(len(self.is_minor))
        multipliers[self.is_minor] = projector.pair_dual[self.corners]
        multipliers[~self.is_minor] = projector.row_dual[: self.matrix.shape[0]]
        theta = np.where(self.problem.program.used, self._arrange(projector.theta), -np.inf)
        theta = theta.reshape(self.problem.shape)
        return Solution(theta, multipliers, self._price(), projector.sweeps, status)

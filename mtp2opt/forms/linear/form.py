"""The form of any loss under any linear constraints."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.forms.form import Form
from mtp2opt.forms.linear import support
from mtp2opt.forms.linear.infeasibility import check_cell_bounds
from mtp2opt.forms.linear.judge import judge_feasibility, judge_rows
from mtp2opt.forms.linear.spare import spare_mass_problem
from mtp2opt.forms.rows.program import Program
from mtp2opt.forms.staircase.form import StaircaseForm
from mtp2opt.forms.staircase.support import Staircase
from mtp2opt.model.certificate import Certificate, on_cells
from mtp2opt.model.problem import Problem
from mtp2opt.model.solution import Solution


class LinearForm(Form):
    """Sparse rows on the cells that do not vanish."""

    kind = "linear"

    @cached_property
    def program(self) -> Program:
        """The rows that still bind once the cells of probability zero are known."""
        return support.reduce_to_support(
            self.rows.program, self.supported, self.loss, self.deadline
        )

    @cached_property
    def supported(self) -> Mask:
        """The cells that the data and total positivity keep positive, whatever else is asked.

        More constraints leave fewer directions to vanish in, so the staircase stays.
        """
        cells = self.loss.weights > 0
        if self.rows.dependence and not cells.all():
            staircase = Staircase.of(self.loss.weights, self.rows.dependence)
            cells[np.ix_(staircase.rows, staircase.columns)] = staircase.cells
        return cells

    @cached_property
    def caps_mass(self) -> bool:  # type: ignore[override]
        """The loss normalises theta only if adding a constant to it breaks no user's row."""
        extras = self.rows.extras
        users = ~np.isin(extras.source, self.rows.guards)
        return self.loss.has_mass and bool(extras.levels[users].any())

    @cached_property
    def normalises_afterwards(self) -> bool:  # type: ignore[override]
        return bool(self.rows.guards) and not self.caps_mass

    def presolve(self) -> None:
        if "program" not in vars(self):
            check_cell_bounds(self.rows.program, self.loss, self.caps_mass)
            self.program  # noqa: B018 (built on first use)

    def relaxation(self) -> Form | None:
        return StaircaseForm(self.rows) if StaircaseForm.relaxes(self.rows) else None

    def judge_relaxed(self, answer: Floats, tol: float) -> Certificate:
        return judge_feasibility(self.rows.extras, self.loss, answer, tol)

    def judge(self, solution: Solution, tol: float) -> Certificate:
        certificate = self._judge_but_for_mass(solution, tol)
        if self.normalises_afterwards or "finite" in certificate.residuals:
            return certificate
        return self._with_mass(certificate, solution.theta)

    def is_refuted(self, certificate: Certificate) -> bool:
        return "finite" in certificate.residuals

    def judge_beside(
        self, answer: Floats, optimum: Solution, error: float, tol: float
    ) -> Certificate:
        if not (self.caps_mass and optimum.price <= tol):
            certificate = super().judge_beside(answer, optimum, error, tol)
            if "primal" in certificate.failures and optimum.stand_ins is not None:
                own = replace(optimum, stand_ins=None)  # other stand-ins may suit the answer better
                certificate = super().judge_beside(answer, own, error, tol)
            return self._with_mass(certificate, answer)
        # Mass is free, so the optimum is not unique and any cell may hold some. The multipliers
        # suit every optimum: check the rows with them, on the answer's own support.
        wider = LinearForm(self.rows, self.deadline)
        wider.supported = self.supported | (answer > np.log(tol / answer.size))
        everywhere = self.full_multipliers(optimum)
        multipliers = None if everywhere is None else everywhere[wider.program.index]
        return wider.judge(Solution(answer, multipliers, optimum.price), tol)

    def lacks_only_mass(self, solution: Solution, tol: float) -> bool:
        is_free = self.caps_mass and solution.price <= tol and self.mass(solution.theta) < 1 - tol
        return is_free and self._judge_but_for_mass(solution, tol).ok

    def spare_mass_problem(self, short: Solution, tol: float) -> Problem | None:
        return spare_mass_problem(self.problem, self.rows.program, self.program, short, tol)

    def full_multipliers(self, solution: Solution) -> Floats | None:
        if solution.multipliers is None:
            return None
        everywhere = np.zeros(len(self.rows.program.bound))
        everywhere[self.program.index] = solution.multipliers
        return everywhere

    def kept_multipliers(self, full: Floats | None) -> Floats | None:
        if full is None or full.shape != self.rows.program.bound.shape:
            return None
        kept = full[self.program.index]
        return np.where(self.program.equality, kept, np.maximum(kept, 0))

    def multipliers_by_term(self, solution: Solution) -> dict[int, Floats]:
        program, z = self.program, solution.multipliers
        return self.rows.by_term(program, np.zeros(len(program.bound)) if z is None else z)

    def _judge_but_for_mass(self, solution: Solution, tol: float) -> Certificate:
        program, theta = self.program, solution.theta.ravel()
        if (failure := self._not_finite(solution, program.live, tol)) is not None:
            return failure
        stand_ins = solution.stand_ins
        if stand_ins is None:
            stand_ins = support.best_stand_ins(program, theta, self.deadline)
        point = np.where(program.live, theta, np.where(program.used, stand_ins, 0))
        certificate = judge_rows(program, self.loss, point, solution, self.caps_mass, tol)
        if not self.loss.has_mass:
            return certificate
        stray = np.exp(np.where(program.live, -np.inf, theta)).reshape(self.shape)
        return certificate.joined(on_cells({"outside support": (stray.sum(), stray)}, tol))

    def _not_finite(self, solution: Solution, positive: Mask, tol: float) -> Certificate | None:
        """Fail NaN and infinity anywhere, and a zero in a cell that must be `positive`."""
        theta = solution.theta
        sizes = abs(theta) + (np.exp(theta) if self.loss.has_mass else 0)
        wrong = ~(sizes < np.inf) & (positive.reshape(self.shape) | (theta != -np.inf))
        return on_cells({"finite": (np.inf, 1.0 * wrong)}, tol) if wrong.any() else None

    def _with_mass(self, certificate: Certificate, theta: Floats) -> Certificate:
        if not self.loss.has_mass:
            return certificate
        return certificate.joined(Certificate({"mass": abs(self.mass(theta) - 1)}, certificate.tol))

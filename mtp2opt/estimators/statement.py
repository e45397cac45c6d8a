"""What every estimator shares: from a user's arguments to a problem, and back to a result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import Any, Generic, TypeVar

import numpy as np

from mtp2opt.arrays import Floats, check_positive
from mtp2opt.errors import InputError, NotConvergedError
from mtp2opt.estimators.functions import Values, arity, keywords_for
from mtp2opt.estimators.solved import Solved
from mtp2opt.forms.form import Form, Start
from mtp2opt.forms.lowering import lower
from mtp2opt.labelled.frames import Labelled, align
from mtp2opt.model.certificate import Certificate
from mtp2opt.model.constraints import Constraint, Convex, name_of
from mtp2opt.model.problem import Problem
from mtp2opt.model.shapes import CellBounds, TotallyPositive
from mtp2opt.model.solution import Solution
from mtp2opt.solvers.driver import Run, referee
from mtp2opt.solvers.options import Options, Solver
from mtp2opt.solvers.outcome import Outcome
from mtp2opt.solvers.proof import Proof
from mtp2opt.solvers.registry import OUTSIDE_TOL
from mtp2opt.solvers.trace import Trace

Constraints = Iterable[Constraint | Convex] | Constraint | Convex | None
AnySolver = str | Callable[..., Any]
Result = TypeVar("Result", bound=Solved)

_DEFAULT = (TotallyPositive(),)


class Statement(ABC, Generic[Result]):
    """An estimator on a user's table: its `problem`, and the way between theta and their units."""

    problem: Problem
    weights: Floats | None = None

    def __init__(self, data: Labelled, constraints: Constraints) -> None:
        (self.table, self.labels, self.notes), self.constraints = data, as_constraints(constraints)
        if self.labels or self.notes:
            self.constraints = tuple(_aligned(constraint, data) for constraint in self.constraints)

    @abstractmethod
    def theta_of(self, answer: Values, tol: float) -> Floats:
        """Put an answer in the units of the problem."""

    @abstractmethod
    def distance(self, answer: Floats, reference: Floats) -> float:
        """Measure how far apart two answers are, on a scale of about 1."""

    @abstractmethod
    def _result(self, answer: Floats, **account: Any) -> Result: ...

    def fit(self, solver: AnySolver, start: Any, trace: bool, *limits: Any) -> Result:
        """Return a certified result, or raise. The `limits` are those of `Run.of`."""
        run = Run.of(self._as_solver(solver) if callable(solver) else solver, *limits)
        if start is not None:
            run.start = self._as_start(start)
        if trace:
            run.trace = Trace()
        outcome = run.solve(self.problem)
        result = self.result(outcome, run.trace)
        if not outcome.certificate.ok:
            raise NotConvergedError(outcome.complaint, result)
        return result

    def result(self, outcome: Outcome, trace: Trace | None) -> Result:
        """Put an outcome, certified or not, in the user's terms."""
        outcome.certificate = self._labelled(outcome.certificate)
        return self._result(
            outcome.answer,
            certificate=outcome.certificate,
            solver=outcome.solver,
            iterations=outcome.iterations,
            status=outcome.status,
            constraints=self.constraints,
            labels=self.labels,
            notes=self.notes,
            _proof=outcome.proof,
            _points=trace.points if trace else None,
        )

    def judge(self, answer: Values, tol: float | None, proof: Proof | None = None) -> Certificate:
        """Certify any answer. With a `proof` of this same problem there is no need to solve."""
        check_positive("tol", tol)
        tol = tol or OUTSIDE_TOL
        form = proof.whole if proof else lower(self.problem)
        theta = self.solution_of(answer, tol).theta
        return self._labelled(referee(form, proof=proof).judge(theta, tol))

    def solution_of(self, answer: Values, tol: float) -> Solution:
        """Check an answer's shape, and make it a solution with no multipliers."""
        if answer.array.shape != self.table.shape:
            shapes = f"shape {answer.array.shape}, but the table has {self.table.shape}"
            raise InputError(f"the answer has {shapes}")
        return Solution(self.theta_of(answer, tol), status="returned")

    def _as_solver(self, function: Callable[..., Any]) -> Solver:
        """Let a plain function of the table stand as a solver."""
        if arity(function) != 1:
            return function

        @wraps(function, assigned=("__name__",), updated=())
        def solver(_: Form, options: Options) -> Solution:
            def report(iterate: Any) -> None:
                assert options.callback is not None
                options.callback(self.solution_of(Values.of(iterate), options.tol))

            keywords = keywords_for(function, options.tol, self.weights, report)
            return self.solution_of(Values.of(function(self.table.copy(), **keywords)), options.tol)

        return solver

    def _as_start(self, earlier: Any) -> Start:
        earlier = getattr(earlier, "fit", earlier)
        values = Values.of(earlier, "start", self.labels)
        if values.array.shape != self.table.shape:
            raise InputError(f"start has shape {values.array.shape}, not {self.table.shape}")
        proof = getattr(earlier, "_proof", None)
        theta = self.theta_of(values, OUTSIDE_TOL)
        return replace(proof.as_start(), theta=theta) if proof else Start(theta)

    def _labelled(self, certificate: Certificate) -> Certificate:
        return certificate if self.labels is None else replace(certificate, labels=self.labels)


def _aligned(constraint: Constraint | Convex, data: Labelled) -> Constraint | Convex:
    """Match a constraint's tables to the data's labels. Positions fit only an unchanged table."""
    if bounds := getattr(constraint, "labelled", None):
        name = "the bounds of CellBounds"
        return CellBounds(
            *(b if b is None else align(b, data.labels, name, data.notes) for b in bounds)
        )
    ends = (getattr(constraint, name, 0) for name in ("lower", "upper"))
    if data.notes and any(np.ndim(end) for end in ends):
        raise InputError(
            f"the table was rearranged ({data.notes[0]}), and {name_of(constraint)} goes by "
            "position; arrange the table beforehand, or pass row_order and column_order='given'"
        )
    return constraint


def as_constraints(constraints: Constraints) -> tuple[Constraint | Convex, ...]:
    """Check the `constraints` argument. None means total positivity."""
    if constraints is None:
        return _DEFAULT
    many = isinstance(constraints, Iterable) and not isinstance(constraints, str)
    given: tuple[Any, ...] = tuple(constraints) if many else (constraints,)  # type: ignore[arg-type]
    for item in given:
        if isinstance(item, type):
            raise InputError(
                f"constraints holds the class {item.__name__}; write {item.__name__}()"
            )
        if not (isinstance(item, Convex) or callable(getattr(item, "rows", None))):
            raise InputError(f"{item!r:.60} is not a constraint: it has no method rows(shape)")
    return given

"""A named problem: a table, an estimator and its constraints."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from mtp2opt.arrays import Floats, as_finite
from mtp2opt.errors import InfeasibleError, InputError, NotConvergedError
from mtp2opt.estimators.projection import certify_projection, project
from mtp2opt.estimators.statement import as_constraints, as_counts, likelihood_problem
from mtp2opt.estimators.table import certify, fit_table
from mtp2opt.harness.naming import by_name
from mtp2opt.harness.outside import Answer
from mtp2opt.model.certificate import Certificate
from mtp2opt.model.constraints import Convex, name_of
from mtp2opt.solvers.options import Solver

ESTIMATORS = "mle", "box", "floor", "project"


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A problem to give to solvers.

    Attributes
    ----------
    name : str
        Its name in reports.
    table : ndarray
        The counts, or the matrix to project.
    constraints, floor
        As for `fit_table`.
    estimator : {"mle", "box", "floor", "project"}
        An estimator of `fit_table`, or `project` with its `weights`.
    family : str
        Problems of one family share a panel in plots of time against size.

    Examples
    --------
    >>> Case("tiny", [[1, 3], [3, 1]], estimator="floor")
    Case('tiny': 2x2, floor, TotallyPositive())
    """

    name: str
    table: Any
    _: KW_ONLY
    constraints: Any = None
    estimator: str = "mle"
    floor: float | None = None
    weights: Any = None
    family: str = ""

    def __post_init__(self) -> None:
        if self.estimator not in ESTIMATORS:
            choices = ", ".join(ESTIMATORS)
            raise InputError(f"unknown estimator {self.estimator!r}; choose from {choices}")
        constraints = as_constraints(self.constraints)
        if self.estimator == "project":
            if self.floor is not None:
                raise InputError("floor applies only with estimator='floor'")
            table, weights = as_finite(self.table, "matrix", ndim=2), self._checked_weights()
        elif self.weights is not None:
            raise InputError("weights apply only with estimator='project'")
        else:
            table, weights = as_counts(self.table), None
            with suppress(InfeasibleError):  # that is for the solvers to find
                likelihood_problem(table, constraints, self.estimator, self.floor)
        for constraint in constraints:
            if not (isinstance(constraint, Convex) or getattr(constraint, "dependence", None)):
                constraint.rows(table.shape)  # refuses a shape that it does not fit
        vars(self).update(
            name=str(self.name), table=table, weights=weights, constraints=constraints
        )

    def _checked_weights(self) -> Floats | None:
        if self.weights is None:
            return None
        certify_projection(self.table, self.table, self.weights, constraints=[])
        return np.broadcast_to(as_finite(self.weights, "weights"), np.shape(self.table)).copy()

    @property
    def has_user_code(self) -> bool:
        """Whether a constraint runs code from outside this package."""
        return any(
            isinstance(constraint, Convex) or not type(constraint).__module__.startswith("mtp2opt.")
            for constraint in self.constraints
        )

    def solve(self, solver: str | Solver, tol: float | None) -> Answer:
        """Solve in this process and return the answer, certified or not, without its times."""
        common: dict[str, Any] = {"constraints": self.constraints, "solver": solver, "tol": tol}
        result: Any
        try:
            if self.estimator == "project":
                result = project(self.table, self.weights, **common)
            else:
                result = fit_table(self.table, estimator=self.estimator, floor=self.floor, **common)
        except NotConvergedError as error:
            if (result := error.result) is None:
                raise
        is_log = self.estimator != "project"
        values = result.log_pmf if is_log else result.matrix
        return Answer(values, is_log, str(result.status), 0, certificate=result.certificate)

    def judge(self, answer: Answer, tol: float) -> Certificate:
        """Certify an answer from the data alone."""
        common: dict[str, Any] = {"constraints": self.constraints, "tol": tol}
        if self.estimator == "project":
            return certify_projection(self.table, answer.table, self.weights, **common)
        common["log_pmf" if answer.is_log else "pmf"] = answer.values
        return certify(self.table, estimator=self.estimator, floor=self.floor, **common)

    def distance(self, answer: Floats, reference: Floats) -> float:
        """Return the L1 distance in p; for projections, a weighted mean over the data's spread."""
        with np.errstate(all="ignore"):
            gaps = abs(answer - reference)
            if self.estimator == "project":
                spread = max(np.ptp(self.table), abs(reference - self.table).max()) or 1
                total = np.average(gaps, weights=self.weights) / spread
            else:
                total = gaps.sum()
        return float(total) if total == total else np.inf

    def __repr__(self) -> str:
        constraints = ", ".join(map(name_of, self.constraints)) or "no constraints"
        size = "{}x{}".format(*self.table.shape)
        return f"Case({self.name!r}: {size}, {self.estimator}, {constraints})"


def as_cases(problems: Any, **statement: Any) -> dict[str, Case]:
    """Name the problems in a table, a `Case`, a list of cases or a dictionary of either.

    Whatever part of the statement is not None replaces the cases' own.
    """
    if statement["constraints"] is not None:
        statement["constraints"] = as_constraints(statement["constraints"])
    given = {name: value for name, value in statement.items() if value is not None}
    if isinstance(problems, Mapping):
        named = list(problems.items())
    elif isinstance(problems, Case):
        named = [(problems.name, problems)]
    elif isinstance(problems, list | tuple) and any(isinstance(item, Case) for item in problems):
        named = [(getattr(item, "name", k), item) for k, item in enumerate(problems, 1)]
    else:
        return {"table": Case("table", problems, **given)}
    return by_name("problem", [(str(name), _restated(name, item, given)) for name, item in named])


def _restated(name: str, problem: Any, given: dict[str, Any]) -> Case:
    try:
        if not isinstance(problem, Case):
            return Case(name, problem, **given)
        if given.get("estimator", problem.estimator) != problem.estimator:
            given = {"floor": None, "weights": None} | given
        return replace(problem, name=name, **given)
    except InputError as error:
        raise InputError(f"problem {name!r}: {error}") from None

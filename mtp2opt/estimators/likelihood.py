"""The maximum likelihood, box and floor estimators, stated as problems."""

from __future__ import annotations

from math import exp
from numbers import Real
from typing import Any

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.errors import InfeasibleError, InputError
from mtp2opt.estimators.functions import Values
from mtp2opt.estimators.results import Fit
from mtp2opt.estimators.statement import Constraints, Statement
from mtp2opt.labelled.frames import Labelled
from mtp2opt.model.constraints import Stencil
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Bounds, Problem, as_term

DEFAULT_FLOOR = exp(-30)


class LikelihoodStatement(Statement[Fit]):
    """An estimator of `fit_table` on checked counts."""

    def __init__(
        self,
        counts: Labelled,
        constraints: Constraints = None,
        estimator: str = "mle",
        floor: float | None = None,
    ) -> None:
        super().__init__(counts, constraints)
        self.estimator, self.floor, frequencies = estimator, floor, _frequencies(self.table)
        terms = *map(as_term, self.constraints), *_guards(frequencies, estimator, floor)
        self.problem = Problem(self.table.shape, Likelihood(frequencies), terms)

    def theta_of(self, answer: Values, tol: float) -> Floats:
        if answer.is_log:
            return answer.array
        # Negative dust is rounding in a zero cell. Anything more has no logarithm, and fails.
        pmf = answer.array
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.maximum(pmf, 0) if -pmf[pmf < 0].sum() <= tol else pmf)

    def distance(self, answer: Floats, reference: Floats) -> float:
        """Return the L1 distance."""
        return float(abs(answer - reference).sum())

    def _result(self, answer: Floats, **account: Any) -> Fit:
        return Fit(self.table, answer, self.estimator, self.floor, **account)


def _guards(frequencies: Floats, estimator: str, floor: float | None) -> list[Bounds]:
    """Return the bounds on log p that an estimator adds."""
    if floor is not None and estimator != "floor":
        raise InputError("floor applies only with estimator='floor'")
    if estimator == "mle":
        return []
    if estimator == "box":
        if not frequencies.all():
            cell = tuple(np.argwhere(frequencies == 0)[0].tolist())
            raise InfeasibleError(
                f"the box is undefined because cell {cell} has no count; "
                "use estimator='mle' or 'floor'"
            )
        theta = np.log(frequencies)
        box = Stencil([[1]], theta + np.log(2 / 3), np.minimum(theta + np.log(2), 0))
        return [Bounds("the box", box, guard=True)]
    if estimator == "floor":
        floor = DEFAULT_FLOOR if floor is None else floor
        if not (isinstance(floor, Real) and 0 < floor < 1):
            raise InputError(f"floor must be a probability above 0 and below 1, not {floor!r}")
        return [Bounds("the floor", Stencil([[1]], np.log(floor)), guard=True)]
    raise InputError(f"unknown estimator {estimator!r}; choose from mle, box, floor")


def _frequencies(counts: Floats) -> Floats:
    with np.errstate(all="raise"):
        try:
            return np.asarray(counts / counts.sum())
        except FloatingPointError:
            if not counts.any():
                raise InputError("counts is all zeros, so there is nothing to fit") from None
    raise InputError(
        "counts is beyond floating point: the total is above 1e308, "
        "or a positive cell is under 1e-308 of it"
    )

"""From a user's arguments to a problem."""

from __future__ import annotations

from collections.abc import Iterable
from math import exp
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtp2opt.arrays import Floats, as_finite
from mtp2opt.errors import InfeasibleError, InputError
from mtp2opt.model.constraints import Constraint, Convex, Stencil
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Problem
from mtp2opt.model.shapes import TotallyPositive

Constraints = Iterable[Constraint | Convex] | Constraint | Convex | None
Labels = tuple[Any, Any] | None

DEFAULT_FLOOR = exp(-30)
_DEFAULT = (TotallyPositive(),)


class _Guard(Stencil):
    """The bounds on log p that an estimator adds."""

    def __init__(self, name: str, lower: ArrayLike, upper: ArrayLike | None = None) -> None:
        super().__init__([[1]], lower, upper)
        self.name = name

    def __repr__(self) -> str:
        return self.name


def as_counts(counts: Any) -> Floats:
    """Check a table of counts or weights, and copy it."""
    return as_finite(counts, "counts", ndim=2, signed=False)


def labels_of(table: Any) -> Labels:
    """Return a DataFrame's row and column labels."""
    return (table.index, table.columns) if hasattr(table, "iloc") else None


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


def likelihood_problem(
    counts: Floats,
    constraints: tuple[Constraint | Convex, ...],
    estimator: str = "mle",
    floor: float | None = None,
) -> Problem:
    """State the MLE, or the box or floor estimator, of checked counts."""
    frequencies = _frequencies(counts)
    if floor is not None and estimator != "floor":
        raise InputError("floor applies only with estimator='floor'")
    if estimator == "mle":
        return Problem(Likelihood(frequencies), constraints)
    if estimator == "box":
        if not counts.all():
            cell = tuple(np.argwhere(counts == 0)[0].tolist())
            raise InfeasibleError(
                f"the box is undefined because cell {cell} has no count; "
                "use estimator='mle' or 'floor'"
            )
        theta = np.log(frequencies)
        guard = _Guard("the box", theta + np.log(2 / 3), np.minimum(theta + np.log(2), 0))
    elif estimator == "floor":
        floor = DEFAULT_FLOOR if floor is None else floor
        if not (isinstance(floor, Real) and 0 < floor < 1):
            raise InputError(f"floor must be a probability above 0 and below 1, not {floor!r}")
        guard = _Guard("the floor", np.log(floor))
    else:
        raise InputError(f"unknown estimator {estimator!r}; choose from mle, box, floor")
    return Problem(Likelihood(frequencies), constraints, (guard,))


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

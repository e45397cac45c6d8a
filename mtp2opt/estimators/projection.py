"""Weighted least squares onto the constraints: the Newton step as an estimator of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mtp2opt.arrays import Floats, as_finite, as_floats, check_positive, refuse
from mtp2opt.errors import InputError, NotConvergedError
from mtp2opt.estimators.statement import Constraints, Labels, as_constraints, labels_of
from mtp2opt.model.certificate import Certificate
from mtp2opt.model.constraints import Constraint, Convex, Linear, Shape, Stencil, name_of
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem
from mtp2opt.model.program import Program
from mtp2opt.model.shapes import CellBounds
from mtp2opt.solvers.driver import judge_answer, solve
from mtp2opt.solvers.options import Solver
from mtp2opt.solvers.registry import OUTSIDE_TOL

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """The matrix nearest to a given one that satisfies the constraints.

    Attributes
    ----------
    matrix : ndarray
        The projection.
    distance : float
        The square root of the weighted sum of squared changes.
    certificate : Certificate
        The proof of optimality, relative to the input's spread about its row and column effects.
    solver : str
        The solver that found the answer; `iterations` and `status` are its own account.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> round(mt.project([[0, 1], [1, 0]]).distance, 6)
    1.0
    """

    matrix: Floats
    distance: float
    certificate: Certificate
    solver: str
    iterations: int
    status: str
    labels: Labels

    def to_frame(self) -> DataFrame:
        """Return the matrix with the labels of the input.

        Examples
        --------
        >>> import mtp2opt as mt
        >>> mt.project([[0, 1], [1, 0]]).to_frame().shape
        (2, 2)
        """
        import pandas as pd

        return pd.DataFrame(self.matrix, *self.labels or (), copy=True)

    def __repr__(self) -> str:
        m, n = self.matrix.shape
        summary = f"Projection of a {m} x {n} matrix by {self.solver}: distance {self.distance:.6g}"
        return f"{summary}\ncertificate {self.certificate}"


def project(
    matrix: Any,
    weights: Any = None,
    *,
    constraints: Constraints = None,
    solver: str | Solver = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    stop: str = "certificate",
) -> Projection:
    """Minimise ``sum(weights * (x - matrix) ** 2)`` over the x that satisfy the constraints.

    The constraints apply to x as they would to log p, so the default gives the least-squares
    estimate of an anti-Monge matrix. A conic `solver` runs the same problem through CVXPY.

    Parameters
    ----------
    matrix : 2-D array_like or DataFrame
        Any finite numbers.
    weights : array_like, optional
        Positive weights that broadcast to the matrix; equal by default.
    constraints, solver, tol, max_iter, time_limit, stop
        As for `fit_table`.

    Returns
    -------
    Projection
        An answer that has passed its certificate.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.project([[0, 1], [1, 0]]).matrix.round(6)
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """
    units = _Standardised(matrix, weights, constraints)
    limits = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit}
    outcome = solve(units.problem, solver, stop=stop, **limits)  # type: ignore[arg-type]
    change = outcome.answer - units.target
    distance = units.scale * float(np.sqrt(np.sum(units.weights * change**2)))
    account = outcome.solver, outcome.solution.iterations, outcome.solution.status
    answer = units.matrix + units.scale * change
    result = Projection(answer, distance, outcome.certificate, *account, labels_of(matrix))
    if not outcome.certificate.ok:
        raise NotConvergedError(outcome.complaint, result)
    return result


def certify_projection(
    matrix: Any,
    answer: Any,
    weights: Any = None,
    *,
    constraints: Constraints = None,
    tol: float | None = None,
) -> Certificate:
    """Check whether an answer is the projection that `project` defines, whoever computed it.

    Parameters
    ----------
    matrix, weights, constraints
        As for `project`.
    answer : 2-D array_like
        The matrix to check.
    tol : float, optional
        The most that any residual may be, by default 1e-5.

    Returns
    -------
    Certificate
        The verdict and the residuals.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.certify_projection([[0, 1], [1, 0]], [[0.5, 0.5], [0.5, 0.5]]).ok
    True
    """
    check_positive("tol", tol)
    answer = answer.matrix if isinstance(answer, Projection) else answer
    units, found = _Standardised(matrix, weights, constraints), as_floats(answer, "answer", ndim=2)
    if found.shape != units.matrix.shape:
        raise InputError(f"answer has shape {found.shape}, but matrix has {units.matrix.shape}")
    return judge_answer(units.problem, (found - units.centre) / units.scale, tol or OUTSIDE_TOL)


class _Standardised:
    """The problem for ``(x - centre) / scale``, so that tolerances do not depend on units."""

    def __init__(self, matrix: Any, weights: Any, constraints: Constraints) -> None:
        self.matrix = as_finite(matrix, "matrix", ndim=2)
        given, shape = as_constraints(constraints), self.matrix.shape
        self.weights = _as_weights(weights, shape)
        if any(isinstance(constraint, CellBounds) for constraint in given):
            raise InputError(
                "CellBounds bounds probabilities; here use Stencil([[1]], lower, upper)"
            )
        # Log odds cannot see row and column effects, so these must not set the scale.
        mean = self.matrix.mean()
        self.centre = self.matrix.mean(axis=1)[:, None] - mean + self.matrix.mean(axis=0)
        others = [c for c in given if not (isinstance(c, Convex) or _is_dependence(c))]
        rows, spread = Program.of(others, shape), abs(self.matrix - mean).max()
        if not any(isinstance(constraint, Convex) for constraint in given):
            spread = max(abs(self.matrix - self.centre).max(), 1e-7 * spread)
        self.scale = max(float(spread), rows.violation(rows.slack(self.matrix))) or 1.0
        if self.scale == np.inf:
            raise InputError("a constraint asks for an infinite entry")
        self.target = (self.matrix - self.centre) / self.scale
        loss = Squares(self.weights / self.weights.sum(), self.target)
        self.problem = Problem(loss, tuple(map(self._rescale, given)))

    def _rescale(self, constraint: Constraint | Convex) -> Constraint | Convex:
        if isinstance(constraint, Convex):
            return replace(
                constraint, build=lambda x: constraint.build(self.centre + self.scale * x)
            )
        if _is_dependence(constraint):
            return constraint
        return _Rescaled(constraint, self.centre, self.scale)


@dataclass(frozen=True, eq=False)
class _Rescaled:
    constraint: Constraint
    centre: Floats
    scale: float

    def rows(self, shape: Shape) -> Linear:
        rows = self.constraint.rows(shape)
        offset = rows.matrix @ self.centre.ravel()
        return Linear(
            rows.matrix, *((end - offset) / self.scale for end in (rows.lower, rows.upper))
        )

    def __repr__(self) -> str:
        return name_of(self.constraint)


def _is_dependence(constraint: Constraint) -> bool:
    return isinstance(constraint, Stencil) and constraint.dependence != 0


def _as_weights(weights: Any, shape: Shape) -> Floats:
    values = as_finite(1 if weights is None else weights, "weights", signed=False)
    refuse(values == 0, "weights", lambda _: "is zero, which leaves the answer undetermined")
    try:
        return np.broadcast_to(values, shape).copy()
    except ValueError:
        raise InputError(f"weights has shape {values.shape}, but matrix has {shape}") from None

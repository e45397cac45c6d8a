"""A problem in CVXPY, and the judgement of constraints that only CVXPY can read."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from threading import Thread
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem
from mtp2opt.model.program import Program

_RESOLUTION = 1e-8  # the lightest cell, relative to a typical one, that Clarabel can judge


@dataclass(frozen=True)
class ConicModel:
    """A CVXPY problem whose loss is multiplied by `scale`, and its parts.

    The variable is theta + `shift` on the used cells. Both make typical terms near 1, which gains
    the conic solvers one or two digits.
    """

    problem: cp.Problem
    variable: cp.Variable
    shift: float
    scale: float
    rows: dict[bool, cp.Constraint]
    mass: cp.Constraint | None


def formulate(problem: Problem, program: Program, *, caps_mass: bool) -> ConicModel:
    """Write a problem in CVXPY with the given rows."""
    used, loss = program.used, problem.loss
    live, scale = program.live[used], float(program.live.sum())
    weights = scale * loss.weights.ravel()[used]
    x, mass = cp.Variable(len(weights)), None
    if isinstance(loss, Squares):
        shift = 0.0
        objective = cp.sum_squares(cp.multiply(np.sqrt(weights / 2), x - loss.target.ravel()))
    else:
        shift, total = np.log(scale), cp.sum(cp.exp(x if live.all() else x[live]))
        mass = total <= scale if caps_mass else None
        objective = -weights @ x if caps_mass else total - weights @ x
    rows = _linear(program, x, shift)
    constraints = [*rows.values(), *([] if mass is None else [mass]), *_convex(problem, x - shift)]
    return ConicModel(cp.Problem(cp.Minimize(objective), constraints), x, shift, scale, rows, mass)


def run(problem: cp.Problem, solver: str, **settings: Any) -> str:
    """Solve quietly and return the status, which is information only."""
    data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
    solve = partial(chain.solve_via_data, problem, data, solver_opts=dict(settings))
    is_deaf = solver == "CLARABEL" and data["A"].nnz > 20_000
    raw, status = _interruptibly(solve) if is_deaf else solve(), None
    info = raw["info"] if isinstance(raw, dict) else {}
    if info.get("exitFlag") == -4 or info.get("status_val") == -5:  # ECOS and SCS catch Ctrl-C
        raise KeyboardInterrupt
    if info.get("exitFlag") in (-2, -3):  # CVXPY would discard the best iterate of ECOS
        info["exitFlag"], status = 10, "numerical trouble"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return "solver error"
    return status or str(problem.status).replace("_", " ")


def _interruptibly(solve: Callable[[], Any]) -> Any:
    """Wait for a solver that ignores Ctrl-C. If interrupted, it runs out in the background."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(solve())
        except BaseException as error:  # a panic in Rust is no Exception
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future.result()


def convex_residuals(problem: Problem, theta: Floats) -> dict[str, float]:
    """Measure the distance to the constraints, the best feasible slope, and the Newton step.

    Each is a conic program, so this certificate relies on Clarabel.
    """
    flat, weights = theta.ravel(), problem.loss.weights.ravel()
    # A zero stands for a limit, here approached to within the smallest mass that could matter.
    floor = -np.log(theta.size) - 20
    tiny = (flat < floor) & (weights == 0)
    if not np.isfinite(np.exp(flat[~tiny]) + flat[~tiny]).all():
        return {"primal": np.inf, "gap": np.inf}
    point = cp.Variable(theta.size)
    step = point[~tiny] - flat[~tiny]
    feasible = [*_linear(problem.program, point, 0).values(), *_convex(problem, point)]
    if tiny.any():
        feasible.append(point[tiny] <= floor + 1)
    primal = _minimum(cp.norm_inf(step), feasible)

    gradient, curvature = (
        theta.size * part[~tiny] for part in problem.loss.derivatives(flat, ~tiny)
    )
    if not isinstance(problem.loss, Squares):
        feasible.append(curvature @ step <= 0)  # the mass may not grow
        gradient = gradient - curvature
    gap = abs(_minimum(gradient @ step, [*feasible, cp.abs(step) <= 1])) / theta.size

    # The slope is absolute, so it misses errors in light cells. A Newton step shows them.
    observed, own = weights[~tiny] > 0, curvature + theta.size * weights[~tiny]
    local = np.inf
    if own[observed].min() > _RESOLUTION:
        model = gradient @ step + cp.sum_squares(cp.multiply(np.sqrt(own / 2), step))
        tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13)
        if _minimum(model, feasible, accept_unknown=True, **tight) < np.inf:
            local = float(np.max(step.value[observed] ** 2))
    return {"primal": abs(primal), "gap": gap, "local": local}


def _minimum(objective: cp.Expression, constraints: list[cp.Constraint], **settings: Any) -> float:
    problem = cp.Problem(cp.Minimize(objective), constraints)
    status = run(problem, "CLARABEL", max_step_fraction=0.9, **settings)
    return float(problem.value) if status.startswith("optimal") else np.inf


def _linear(program: Program, x: cp.Expression, shift: float) -> dict[bool, cp.Constraint]:
    """State the inequalities (under the key False) and equalities (True) on theta + shift."""
    matrix, bound = program.matrix[:, program.used], program.bound + shift * program.levels
    rows = {}
    for equal in (False, True):
        if (chosen := program.equality == equal).any():
            value = sparse.csc_array(matrix[chosen]) @ x
            rows[equal] = value == bound[chosen] if equal else value >= bound[chosen]
    return rows


def _convex(problem: Problem, theta: cp.Expression) -> list[cp.Constraint]:
    built: list[cp.Constraint] = []
    for constraint in problem.convex:
        made = constraint.build(cp.reshape(theta, problem.shape, order="C"))
        built += made if isinstance(made, list | tuple | Iterator) else [made]
    for item in built:
        if not isinstance(item, cp.Constraint):
            raise InputError(f"Convex must build a list of CVXPY constraints, not {item!r:.60}")
        if not item.is_dcp():
            raise InputError(f"this constraint is not convex by CVXPY's rules: {item!s:.80}")
    return built

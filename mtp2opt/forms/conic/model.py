"""A problem in CVXPY, and how to run a conic solver on it."""

import warnings
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import cvxpy as cp
from scipy import sparse

from mtp2opt.errors import UnsupportedError
from mtp2opt.forms.conic.affine import built
from mtp2opt.forms.rows.program import Program
from mtp2opt.model.problem import ConvexSet, Problem
from mtp2opt.model.solution import Status
from mtp2opt.waiting import wait_for

_QUICK_ENTRIES = 20_000  # a conic program this small ends before anyone could interrupt it
_GRACE_SECONDS = 0.5  # for a solver that watches the clock to hand back its last iterate
_STATUSES = {
    cp.OPTIMAL: Status.OPTIMAL,
    cp.OPTIMAL_INACCURATE: Status.INACCURATE,
    cp.INFEASIBLE: Status.INFEASIBLE,
    cp.USER_LIMIT: Status.ITERATION_LIMIT,
}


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
    x, scale, cap = cp.Variable(program.used.sum()), float(program.live.sum()), None
    objective, mass, shift = problem.loss.in_cvxpy(x, program.used, program.live)
    if mass is not None:
        objective, cap = (objective, mass <= scale) if caps_mass else (mass + objective, None)
    rows = linear_constraints(program, x, shift)
    others = [*([] if cap is None else [cap]), *convex_constraints(problem, x - shift)]
    model = cp.Problem(cp.Minimize(objective), [*rows.values(), *others])
    return ConicModel(model, x, shift, scale, rows, cap)


def linear_constraints(
    program: Program, x: cp.Expression, shift: float
) -> dict[bool, cp.Constraint]:
    """State the inequalities (under the key False) and equalities (True) on theta + shift."""
    matrix, bound = program.matrix[:, program.used], program.bound + shift * program.levels
    rows = {}
    for equal in (False, True):
        if (chosen := program.equality == equal).any():
            value = sparse.csc_array(matrix[chosen]) @ x
            rows[equal] = value == bound[chosen] if equal else value >= bound[chosen]
    return rows


def convex_constraints(problem: Problem, theta: cp.Expression) -> list[cp.Constraint]:
    """State the terms that are not rows, on a flat theta."""
    terms = (term for term in problem.terms if isinstance(term, ConvexSet))
    return [item for term in terms for item in built(term.build, theta, problem.shape)]


def compile_for(problem: cp.Problem, solver: str, settings: dict[str, Any] | None = None) -> Any:
    """Return a solver's data, and CVXPY's way back from its answer. CVXPY caches the work."""
    try:
        return problem.get_problem_data(solver, solver_opts=settings)
    except cp.SolverError:
        raise UnsupportedError(
            f"{solver.lower()} has no cone for these constraints; use solver='clarabel' or 'scs'"
        ) from None


def run(problem: cp.Problem, solver: str, deadline: float = inf, **settings: Any) -> Status:
    """Solve quietly and return the status, which is information only."""
    data, chain, inverse = compile_for(problem, solver, settings)
    solve = partial(chain.solve_via_data, problem, data, solver_opts=dict(settings))
    is_long = sum(data[key].nnz for key in "AG" if data.get(key) is not None) > _QUICK_ENTRIES
    try:
        raw = wait_for(solve, deadline + _GRACE_SECONDS, f"{solver} ran") if is_long else solve()
    except (ValueError, TypeError, cp.SolverError):  # the library refused its own data
        return Status.SOLVER_ERROR
    info, status = raw["info"] if isinstance(raw, dict) else {}, None
    if info.get("exitFlag") == -4 or info.get("status_val") == -5:  # ECOS and SCS catch Ctrl-C
        raise KeyboardInterrupt
    if info.get("exitFlag") in (-2, -3):  # CVXPY would discard the best iterate of ECOS
        info["exitFlag"], status = 10, Status.STALLED
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return Status.SOLVER_ERROR
    return status or _STATUSES.get(problem.status, Status.SOLVER_ERROR)

"""Run a solver, or several, until an answer passes the judge."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import log
from time import perf_counter

import numpy as np

from mtp2opt.arrays import Floats, as_floats, check_count, check_positive
from mtp2opt.errors import InfeasibleError, InputError
from mtp2opt.model.certificate import Certificate, judge, judge_outside
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.choice import attempts
from mtp2opt.solvers.options import Options, Solver
from mtp2opt.solvers.registry import CONIC, OWN, SOLVERS, default_tol, obstacle

NOT_TIGHT = "missing mass"


@dataclass(slots=True)
class Outcome:
    """A solver's answer with the judge's verdict.

    `answer` is the projected matrix, or log p: normalised, and -inf on the vanished cells.
    """

    answer: Floats
    certificate: Certificate
    solver: str
    solution: Solution

    @property
    def complaint(self) -> str:
        """Why an answer that failed is not returned, and what to try."""
        if self.solution.status == NOT_TIGHT:
            return (
                "the convex form of these constraints is not tight: its optimum has mass below 1, "
                "and the rest does not fit on the unobserved cells; relax the bounds on log p"
            )
        return (
            f"{self.solver} stopped ({self.solution.status}) and its certificate "
            f"{self.certificate}; raise any max_iter or time_limit, or try another solver or tol"
        )


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    stop: str = "certificate",
) -> Outcome:
    """Return the first answer that passes, or else the best. Raise if none can exist."""
    _check_options(solver, tol, max_iter, time_limit, stop)
    deadline = np.inf if time_limit is None else perf_counter() + time_limit
    plan = _plan(problem, solver)
    if problem.staircase is None:
        from mtp2opt.model.infeasibility import check_cell_bounds

        if solver == "auto":
            options = Options(tol or default_tol("dykstra"), max_iter, deadline)
            if outcome := _without_extras(problem, options):
                return outcome
        check_cell_bounds(problem)
    outcome = _first_to_pass(
        problem, plan, tol, Options(max_iter=max_iter, deadline=deadline, stop=stop)
    )
    if not outcome.certificate.ok and problem.staircase is None:
        _diagnose(problem, outcome, Options(deadline=deadline))
    return outcome


def judge_answer(problem: Problem, answer: Floats, tol: float) -> Certificate:
    """Check a bare answer. Multipliers that it needs come from a solve, and are checked too."""
    if problem.staircase is not None or problem.convex:
        return judge(problem, Solution(answer), tol)
    from mtp2opt.model.infeasibility import check_cell_bounds

    check_cell_bounds(problem)
    witness = _first_to_pass(problem, attempts(problem), min(tol, 1e-8), Options())
    certificate = judge_outside(problem, answer, witness.solution, tol)
    if not (certificate.ok or witness.certificate.ok or witness.solution.status == NOT_TIGHT):
        return Certificate(certificate.residuals | {"no witness": np.inf}, tol)
    return certificate


def _plan(problem: Problem, solver: str | Solver) -> Iterable[tuple[str, Solver]]:
    if callable(solver):
        return [(getattr(solver, "__name__", type(solver).__name__), solver)]
    if solver == "auto":
        return attempts(problem)
    if reason := obstacle(str(solver), problem):
        raise InputError(reason)
    return [(solver, SOLVERS[solver])]


def _first_to_pass(
    problem: Problem, plan: Iterable[tuple[str, Solver]], tol: float | None, limits: Options
) -> Outcome:
    best = None
    for name, solver in plan:
        options = Options(tol or default_tol(name), limits.max_iter, limits.deadline, limits.stop)
        outcome = _attempt(problem, name, solver, options)
        if outcome.certificate.ok or outcome.solution.status == NOT_TIGHT:
            return outcome
        if best is None or outcome.certificate.error < best.certificate.error:
            best = outcome
        if options.seconds_left < 0:
            best.solution.status = "time limit"
            break
    assert best is not None
    return best


def _attempt(problem: Problem, name: str, solver: Solver, options: Options) -> Outcome:
    solution, tol = solver(problem, options), options.tol
    if name not in SOLVERS:
        solution = _validated(solution, problem)
    if isinstance(problem.loss, Likelihood):
        with np.errstate(all="ignore"):
            mass = np.exp(_answer(problem, solution)).sum()
        if mass < 1 - tol and problem.caps_mass and _lacks_only_mass(problem, solution, tol):
            return _fill(problem, name, solver, solution, options)
        # Rounding is mended before judging. A mass that is wrong by more must fail.
        if 1e-15 < abs(mass - 1) <= tol and not problem.normalises_afterwards:
            solution.theta -= log(mass)
    answer = _answer(problem, solution)
    if problem.normalises_afterwards and 0 < mass < np.inf:
        answer = answer - log(mass)
    if solution.multipliers is None:
        return Outcome(answer, judge_answer(problem, answer, tol), name, solution)
    certificate = judge(problem, solution, tol)
    if not certificate.ok and certificate.error < 100 * tol and name not in OWN:
        certificate = judge_answer(problem, answer, tol)  # only its multipliers may be inexact
    return Outcome(answer, certificate, name, solution)


def _answer(problem: Problem, solution: Solution) -> Floats:
    """Replace the finite stand-ins for vanished cells, which come with multipliers, by -inf."""
    if problem.staircase is not None or solution.multipliers is None:
        return solution.theta
    return np.where(problem.program.live.reshape(problem.shape), solution.theta, -np.inf)


def _lacks_only_mass(problem: Problem, solution: Solution, tol: float) -> bool:
    return solution.price <= tol and judge(problem, solution, tol, whole=False).ok


def _fill(
    problem: Problem, name: str, solver: Solver, short: Solution, options: Options
) -> Outcome:
    """Spread the missing mass over the unobserved cells, if it fits there."""
    from mtp2opt.model.spare import spare_mass_problem

    tol, status = options.tol, NOT_TIGHT
    # The search is infeasible when cells that must vanish drag spare ones with them.
    with suppress(InfeasibleError):
        if search := spare_mass_problem(problem, short, tol):
            solution = solver(search, options)
            answer = _answer(search, solution)
            if abs((mass := np.exp(answer).sum()) - 1) <= tol:
                answer -= log(mass)
                return Outcome(answer, judge_outside(problem, answer, short, tol), name, short)
            if not _lacks_only_mass(search, solution, tol):
                status = solution.status
    return Outcome(short.theta, judge(problem, short, tol), name, replace(short, status=status))


def _without_extras(problem: Problem, options: Options) -> Outcome | None:
    """Return the plain MLE if it happens to satisfy the other constraints, being then optimal."""
    if not problem.dependence or problem.convex or not isinstance(problem.loss, Likelihood):
        return None
    from mtp2opt.model.program import Program

    extras = Program.of(problem.extras, problem.shape)
    plain = Problem(problem.loss, (problem.constraints[problem.minors[0]],))
    outcome = _first_to_pass(plain, attempts(plain), options.tol, options)
    residuals = outcome.certificate.residuals
    # A row that meets zeros on both its sides gives NaN and fails, as only an LP could tell.
    with np.errstate(invalid="ignore"):
        primal = np.maximum(residuals["primal"], extras.violation(extras.slack(outcome.answer)))
    outcome.certificate = Certificate(residuals | {"primal": float(primal)}, options.tol)
    return outcome if outcome.certificate.ok else None


def _diagnose(problem: Problem, failed: Outcome, options: Options) -> None:
    """Raise `InfeasibleError` if that is why no answer passed."""
    from mtp2opt.solvers.interior import prove_infeasible

    prove_infeasible(problem, options)
    if problem.convex and failed.solution.status == "infeasible":
        names = " with ".join([*problem.program.names, "Convex(...)"])
        raise InfeasibleError(f"{names} has no solution, by the certificate of {failed.solver}")


def _validated(solution: object, problem: Problem) -> Solution:
    if not isinstance(solution, Solution):
        raise InputError(f"a solver must return a Solution, not a {type(solution).__name__}")
    theta = as_floats(solution.theta, "the solver's theta")
    if theta.shape != problem.shape:
        raise InputError(f"the solver's theta has shape {theta.shape}, not {problem.shape}")
    if solution.multipliers is None:
        return replace(solution, theta=theta)
    multipliers = as_floats(solution.multipliers, "the solver's multipliers")
    if multipliers.shape != problem.program.bound.shape:
        raise InputError("the solver must give one multiplier for each row of problem.program")
    return replace(solution, theta=theta, multipliers=multipliers)


def _check_options(
    solver: object, tol: object, max_iter: object, time_limit: object, stop: str
) -> None:
    check_positive("tol", tol)
    if max_iter is not None:
        check_count("max_iter", max_iter)
    check_positive("time_limit", time_limit)
    takers = {"paper": ("cellwise",), "default": CONIC}.get(stop)
    if takers is None and stop != "certificate":
        raise InputError(f"stop must be 'certificate', 'paper' or 'default', not {stop!r}")
    if takers is not None and solver not in takers:
        raise InputError(f"stop={stop!r} needs the solver {' or '.join(takers)}")

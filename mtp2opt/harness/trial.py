"""One solver on one problem: run it under a time limit, and judge what comes back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from mtp2opt.errors import InfeasibleError, InputError
from mtp2opt.harness.cases import Case
from mtp2opt.harness.child import Stopwatch, UnsupportedError
from mtp2opt.harness.naming import named, parameters_of
from mtp2opt.harness.outside import Answer, Command, run_function
from mtp2opt.harness.process import run_limited
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.model.shapes import LogConcave, TotallyPositive
from mtp2opt.solvers.options import Options, Solver
from mtp2opt.solvers.registry import CONIC, OUTSIDE_TOL, SOLVERS, default_tol, installed, obstacle

# A name, with a stop rule after a colon if it is not the certificate; a function; or a command.
Entrant = str | Callable[..., Any] | Command

BUILT_IN = "auto", *SOLVERS, "cellwise:paper", *(f"{name}:default" for name in CONIC)


def as_entrants(solvers: Any) -> dict[str, Entrant]:
    """Check and name the solvers. By default they are all that are installed but the slowest."""
    if solvers is None:
        solvers = [name for name in SOLVERS if name != "cellwise" and installed(name)]
    entrants = named("solver", solvers)
    for name, solver in entrants.items():
        if callable(solver):
            if _arity(solver) > 2:
                raise InputError(f"{name} must take a table, or a problem and options")
        elif not (isinstance(solver, Command) or (isinstance(solver, str) and solver in BUILT_IN)):
            raise InputError(
                f"unknown solver {solver!r:.60}; give a function, a Command, "
                f"or one of {', '.join(BUILT_IN)}"
            )
    return entrants


def takes_tol(solver: Entrant) -> bool:
    """Say whether a solver can be asked for more or less accuracy."""
    if isinstance(solver, str):
        return ":" not in solver
    if isinstance(solver, Command):
        return "tol" in solver.placeholders
    return _arity(solver) == 2 or "tol" in parameters_of(solver)


def _arity(function: Callable[..., Any]) -> int:
    """Count the required arguments, but for those that are passed by name."""
    return sum(
        parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        for name, parameter in parameters_of(function).items()
        if name not in ("tol", "weights")
    )


@dataclass(frozen=True)
class Trial:
    """How a run ended. There is an answer if the verdict is "passed", "failed" or "answer"."""

    verdict: str
    note: str = ""
    answer: Answer | None = None


def attempt(
    solver: Entrant, case: Case, tol: float | None, limit: float, study: str, *, tune: bool = False
) -> Trial:
    """Run a solver without judging it. A function keeps its own default `tol` unless `tune`."""
    ours = isinstance(solver, str) and not case.has_user_code
    with TemporaryDirectory(prefix="mtp2opt-") as folder:
        job = _job(solver, case, tol, Path(folder), tune)
        verdict, content = run_limited(job, limit, None if ours else study)
    if verdict != "answer":
        return Trial(verdict, content)
    if content.seconds > limit:
        return Trial("timeout", f"it took more than {limit:g} s")
    if content.values.shape != case.table.shape:
        return Trial(
            "error", f"the answer has shape {content.values.shape}, not {case.table.shape}"
        )
    return Trial(verdict, answer=content)


def judged(trial: Trial, case: Case, tol: float | None) -> Trial:
    """Give an answer its verdict. A user's is judged here, out of its solver's reach."""
    if (answer := trial.answer) is None:
        return trial
    if answer.certificate is None:
        try:
            answer.certificate = case.judge(answer, tol or OUTSIDE_TOL)
        except InfeasibleError as error:
            return Trial("failed", f"it gave an answer, but {error}", answer)
    return Trial("passed" if answer.certificate.ok else "failed", answer=answer)


def reference(case: Case, tol: float | None, limit: float, study: str) -> Trial:
    """Solve with "auto", in time that a tight limit on the solvers compared does not cut short."""
    return judged(attempt("auto", case, tol, max(60, 10 * limit), study), case, tol)


def _job(
    solver: Entrant, case: Case, tol: float | None, folder: Path, tune: bool
) -> Callable[[Stopwatch], Answer]:
    if isinstance(solver, str):
        return partial(_run_built_in, solver, case, tol)
    tol = tol or OUTSIDE_TOL
    if isinstance(solver, Command):
        return partial(solver.run, case.table, case.weights, tol, folder)
    if _arity(solver) == 2:
        return partial(_run_users, solver, case, tol)
    parameters, keywords = parameters_of(solver), dict[str, Any]()
    if "tol" in parameters and (tune or parameters["tol"].default is parameters["tol"].empty):
        keywords["tol"] = tol
    if case.weights is not None:
        keywords["weights"] = case.weights
    return partial(run_function, solver, case.table, keywords)


# What follows runs in the child process.


def _run_built_in(entrant: str, case: Case, tol: float | None, watch: Stopwatch) -> Answer:
    name, _, stop = entrant.partition(":")
    start = perf_counter()
    _warm_up(name, plain=case.estimator == "mle" and len(case.constraints) == 1)
    watch.compile_seconds += perf_counter() - start
    if name == "auto":  # it chooses by the certificate, which is therefore part of its time
        with watch.running():
            answer = case.solve(name, tol)
        return replace(answer, seconds=watch.seconds, compile_seconds=watch.compile_seconds)

    def solver(problem: Problem, options: Options) -> Solution:
        if reason := obstacle(name, problem):
            raise UnsupportedError(reason)
        return SOLVERS[name](problem, replace(options, stop=stop or options.stop))

    return _run_timed(solver, case, tol or default_tol(name), watch)


def _run_users(solver: Solver, case: Case, tol: float, watch: Stopwatch) -> Answer:
    # The solver could have changed the problem that this certificate was read from.
    return replace(_run_timed(solver, case, tol, watch), certificate=None)


def _run_timed(solver: Solver, case: Case, tol: float, watch: Stopwatch) -> Answer:
    """Solve as `fit_table` does, with the clock stopped for the judge."""
    building = 0.0

    def timed(problem: Problem, options: Options) -> Solution:
        nonlocal building
        before = watch.seconds
        if problem.staircase is None:
            with watch.running():
                problem.program  # noqa: B018 (built on first use)
        building += watch.seconds - before
        with watch.running():
            solution = solver(problem, options)
        building += getattr(solution, "setup_seconds", 0)
        return solution

    answer = case.solve(timed, tol)
    answer.seconds, answer.compile_seconds = watch.seconds, watch.compile_seconds
    answer.build_seconds = min(building, watch.seconds)
    return answer


@cache
def _warm_up(name: str, *, plain: bool) -> None:
    """Load the libraries that a solver imports on first use."""
    if installed(name):
        table = [[4, 1, 2], [1, 3, 1], [0, 1, 7]]
        general = not plain and name not in ("knots", "cellwise")
        constraints = [TotallyPositive(), *[LogConcave(axis=1)] * general]
        for solver in ("dykstra", "knots") if name == "auto" and plain else (name,):
            Case("warm-up", table, constraints=constraints).solve(solver, 1e-4)

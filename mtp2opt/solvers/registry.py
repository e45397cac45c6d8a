"""The solvers by name, and what each can take."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

from mtp2opt.errors import InputError
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.options import Options, Solver

OWN = "dykstra", "knots", "interior", "cellwise"
CONIC = "ecos", "clarabel", "scs"
OUTSIDE_TOL = 1e-5

_module = cache(import_module)


def _own(name: str, problem: Problem, options: Options) -> Solution:
    solver: Solver = _module(f"mtp2opt.solvers.{name}").solve
    return solver(problem, options)


def _conic(name: str, problem: Problem, options: Options) -> Solution:
    from mtp2opt.solvers import reference

    return reference.solve(name, problem, options)


# Each is imported on first use, so that a fit loads only the libraries that it needs.
SOLVERS: dict[str, Solver] = {name: partial(_own, name) for name in OWN}
SOLVERS |= {name: partial(_conic, name) for name in CONIC}


def default_tol(name: str) -> float:
    """Return the tolerance to which a solver is held unless the user sets one."""
    return 1e-8 if name in OWN else 1e-4 if name == "scs" else OUTSIDE_TOL


def installed(name: str) -> bool:
    """Say whether a solver can run here. Only ECOS is optional."""
    return name != "ecos" or find_spec("ecos") is not None


def obstacle(name: str, problem: Problem) -> str | None:
    """Say why a built-in solver cannot take a problem, or return None if it can."""
    if name not in SOLVERS:
        raise InputError(f"unknown solver {name!r}; choose from auto, {', '.join(SOLVERS)}")
    if not installed(name):
        return "ECOS is not installed; run 'pip install ecos', or use solver='clarabel'"
    if name in OWN and problem.convex:
        return f"{name} cannot take Convex constraints; use solver='clarabel'"
    if name == "knots" and problem.staircase is None:
        return "knots finds only the MLE under total positivity alone; use solver='interior'"
    if name == "cellwise" and len(problem.minors) < len(problem.constraints):
        return "cellwise takes no constraint but total positivity; use solver='interior'"
    return None

"""Answers obtained without the package's model or solvers, and tables to try them on."""

import warnings

import cvxpy as cp
import numpy as np

from mtp2opt.solvers.registry import CONIC, OWN, installed

ALL_SOLVERS = ["auto", *OWN, *filter(installed, CONIC)]
LINEAR_SOLVERS = ["auto", "dykstra", "interior", "clarabel"]


def random_table(seed, shape=None, mean=None):
    """Poisson counts with uneven margins, either sign of dependence, and often zeros and ties."""
    rng = np.random.default_rng(seed)
    m, n = shape or rng.integers(2, 8, size=2)
    trend = rng.normal() * np.outer(np.linspace(-1, 1, m), np.linspace(-1, 1, n))
    level = mean or rng.choice([0.4, 2, 30])
    table = rng.poisson(level * np.exp(trend + rng.normal(0, 0.4, (m, n))))
    table[rng.integers(m), rng.integers(n)] += 1
    return table


def log_odds(theta):
    return theta[1:, 1:] - theta[1:, :-1] - theta[:-1, 1:] + theta[:-1, :-1]


def solve_tightly(objective, constraints):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-12)
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver="CLARABEL", max_step_fraction=0.9, **tolerances)
    return problem.status


def cvxpy_pmf(counts, constraints, *, cap_mass=False):
    """Fit on the full grid, with `constraints` a function of log p. None if infeasible."""
    counts = np.asarray(counts, float)
    x = cp.Variable(counts.shape)
    mass, fit = cp.sum(cp.exp(x)), cp.sum(cp.multiply(counts / counts.mean(), x))
    rows = constraints(x - np.log(counts.size))
    if cap_mass:
        status = solve_tightly(-fit, [*rows, mass <= counts.size])
    else:
        status = solve_tightly(mass - fit, rows)
    return None if status.startswith("infeasible") else np.exp(x.value) / np.exp(x.value).sum()


def l1(p, q):
    return np.abs(np.asarray(p) - q).sum()

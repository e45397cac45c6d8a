"""For each residual of each judge, a wrong answer that it alone catches."""

import cvxpy as cp
import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.estimators.likelihood import LikelihoodStatement
from mtp2opt.forms.lowering import lower
from mtp2opt.labelled.frames import as_table
from mtp2opt.solvers.driver import Run

TOL, SWAP = 1e-5, np.array([[1, -1], [-1, 1]])
TP, RISING, CONCAVE = mt.TotallyPositive(), mt.Monotone(axis=1), mt.LogConcave(axis=1)
GRID = np.linspace(-1, 1, 400)
FALLING = np.exp(-0.3 * np.outer(GRID, GRID))  # each log odds ratio is -7.5e-6
BOWL = np.exp(0.3 * GRID**2)[None]  # each second difference is 1.5e-5, or half that once scaled
SPIKY = np.array([[1e12, 1e6, 1], [1e6, 3, 1e6], [1, 1e6, 1e12]])


def normalised(table):
    return np.asarray(table) / np.sum(table)


def failures(kind, counts, constraints, pmf, multipliers=None):
    form = lower(LikelihoodStatement(as_table(counts), constraints).problem)
    assert form.kind == kind
    with np.errstate(divide="ignore", invalid="ignore"):
        z = None if multipliers is None else np.array(multipliers)
        return form.judge(mt.Solution(np.log(np.asarray(pmf, float)), z), TOL).failures


STAIRCASE = {
    "outside support": ([[1, 1], [0, 0]], [[0.5, 0.5], [1e-4, 0]]),
    "margins": ([[1, 1]], [[0.5 + 2e-5, 0.5 - 2e-5]]),
    "primal": (0.25 - 1e-5 * SWAP, 0.25 - 1e-5 * SWAP),
    "dual": (0.25 + 2e-5 * SWAP, np.full((2, 2), 0.25)),
    "gap": ([[9, 1], [1, 9]], normalised([[9, 1], [1, 9]]) + 5e-6 * SWAP),
    "drift": (FALLING, normalised(FALLING)),
    "local": (SPIKY, normalised(SPIKY + np.pad(SWAP, (0, 1)))),
    "finite": ([[1, 1]], [[1, 0]]),
}


@pytest.mark.parametrize("residual", STAIRCASE)
def test_the_staircase_judge(residual):
    counts, pmf = STAIRCASE[residual]
    assert failures("staircase", counts, [TP], pmf) == [residual]


LINEAR = {
    "outside support": ([[0, 1]], RISING, [[1.2e-5, 1 - 8e-6]], None),
    "primal": ([[1 + 1e-4, 1]], RISING, normalised([[1 + 1e-4, 1]]), [0.0]),
    "gap": ([[1, 9]], RISING, [[0.1 - 6e-6, 0.9 + 6e-6]], [6e-6]),
    "stationarity": ([[1, 3]], RISING, [[0.25 + 1e-4, 0.75 - 1e-4]], [0.0]),
    "drift": (BOWL, CONCAVE, normalised(BOWL), None),
    "local": ([[3, 1e12]], RISING, normalised([[4, 1e12]]), [0.0]),
    "finite": ([[1, 1]], RISING, [[0, 1]], None),
}


@pytest.mark.parametrize("residual", LINEAR)
def test_the_linear_judge(residual):
    counts, constraint, pmf, multipliers = LINEAR[residual]
    assert failures("linear", counts, [constraint], pmf, multipliers) == [residual]


def test_the_linear_judge_of_mass():
    form = lower(LikelihoodStatement(as_table([[1, 0]]), [mt.CellBounds([[0, 0.1]], 0.6)]).problem)
    optimal_but_short = mt.Solution(np.log([[0.6, 0.2]]), np.array([0.0, 1, 0]), price=0)
    assert form.judge(optimal_but_short, TOL).failures == ["mass"]


CONE = mt.Convex(lambda x: [cp.exp(x[0, 0] - x[0, 1]) <= 1])
# In units so small that Clarabel's tolerance hides the violation.
BENT = mt.Convex(lambda x: [1e-9 * cp.maximum(cp.diff(x[0], 2), -1) <= 0])
CONIC = {
    "mass": ([[1, 3]], CONE, [[0.25 * 1.0001, 0.75 * 1.0001]]),
    "primal": ([[1 + 1e-4, 1]], CONE, normalised([[1 + 1e-4, 1]])),
    "gap": ([[1, 3]], CONE, [[0.25 + 1e-4, 0.75 - 1e-4]]),
    "drift": (BOWL**0.1, BENT, normalised(BOWL**0.1)),
    "distance": ([[1, 1]], CONE, [[0.5 - 1.2e-3, 0.5 + 1.2e-3]]),
    "local": ([[3, 1e7]], CONE, normalised([[4, 1e7]])),
    "no witness": ([[3, 1e12]], CONE, normalised([[4, 1e12]])),
    "finite": ([[1, 1]], CONE, [[0, 1]]),
}


@pytest.mark.parametrize("residual", CONIC)
def test_the_conic_judge(residual):
    counts, constraint, pmf = CONIC[residual]
    assert failures("conic", counts, [constraint], pmf) == [residual]


@pytest.mark.parametrize(
    ("residual", "counts", "pmf"),
    [("distance", FALLING**0.07, normalised(FALLING**0.07)), ("local", *STAIRCASE["local"])],
)
def test_the_judge_beside_an_optimum(residual, counts, pmf):
    proof = Run().solve(LikelihoodStatement(as_table(counts)).problem).proof
    assert proof.judge(np.log(pmf), TOL).failures == [residual]

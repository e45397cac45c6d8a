import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import mtp2opt as mt
from tests.references import ALL_SOLVERS, LINEAR_SOLVERS, log_odds, solve_tightly

RNG = np.random.default_rng(0)
MATRIX, WEIGHTS = RNG.normal(size=(6, 9)), RNG.uniform(0.1, 10, (6, 9))


def nearest(constraints):
    x = cp.Variable(MATRIX.shape)
    solve_tightly(cp.sum(cp.multiply(WEIGHTS, (x - MATRIX) ** 2)), constraints(x))
    return x.value


@pytest.mark.parametrize("solver", [solver for solver in ALL_SOLVERS if solver != "knots"])
def test_the_anti_monge_estimate_agrees_with_plain_cvxpy(solver):
    result, expected = (
        mt.project(MATRIX, WEIGHTS, solver=solver),
        nearest(lambda x: [log_odds(x) >= 0]),
    )
    np.testing.assert_allclose(result.matrix, expected, atol=1e-5)
    assert result.distance**2 == pytest.approx(np.sum(WEIGHTS * (expected - MATRIX) ** 2))


@pytest.mark.parametrize("solver", LINEAR_SOLVERS)
def test_other_constraints(solver):
    rising = mt.project(MATRIX, WEIGHTS, constraints=[mt.Monotone(axis=1)], solver=solver)
    rows = [isotonic_regression(y, weights=w).x for y, w in zip(MATRIX, WEIGHTS, strict=True)]
    np.testing.assert_allclose(rising.matrix, rows, atol=1e-6)
    bounded = [mt.ReverseRegular(), mt.Stencil([[1]], -0.1, 0.5)]
    expected = nearest(lambda x: [log_odds(x) <= 0, x >= -0.1, x <= 0.5])
    result = mt.project(MATRIX, WEIGHTS, constraints=bounded, solver=solver)
    np.testing.assert_allclose(result.matrix, expected, atol=1e-5)


def test_convex_constraints():
    ball = mt.Convex(lambda x: [cp.norm(x, "fro") <= 1])
    result = mt.project(MATRIX + 3, constraints=[ball])
    np.testing.assert_allclose(result.matrix, (MATRIX + 3) / np.linalg.norm(MATRIX + 3), atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_units_do_not_matter(scale, offset):
    matrix = mt.project(scale * MATRIX + offset, scale * WEIGHTS).matrix
    np.testing.assert_allclose(
        (matrix - offset) / scale, mt.project(MATRIX, WEIGHTS).matrix, atol=1e-7
    )


@pytest.mark.parametrize("matrix", [np.zeros((3, 3)), np.ones((1, 4)), np.outer([1, 2], [1, 5, 6])])
def test_a_feasible_matrix_is_unchanged(matrix):
    np.testing.assert_allclose(mt.project(matrix).matrix, matrix, atol=1e-12)


def test_the_certificate_rejects_other_matrices():
    answer = mt.project(MATRIX, WEIGHTS).matrix
    assert mt.certify_projection(MATRIX, answer, WEIGHTS).ok
    for wrong in MATRIX, answer + 1e-3, mt.project(MATRIX).matrix, answer * np.nan:
        assert not mt.certify_projection(MATRIX, wrong, WEIGHTS).ok


def test_conflicts_are_named():
    with pytest.raises(mt.InfeasibleError, match=r"TotallyPositive.* with LogOddsBounds"):
        mt.project(MATRIX, constraints=[mt.TotallyPositive(), mt.LogOddsBounds(upper=-1)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.eye(6, 9)}, r"cell \(0, 1\) is zero"),
        ({"weights": -WEIGHTS}, "negative"),
        ({"weights": WEIGHTS.T}, "shape"),
        ({"solver": "knots"}, "use solver='interior'"),
        ({"constraints": [mt.CellBounds(0, 1)]}, "use Stencil"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(mt.InputError, match=message):
        mt.project(MATRIX, **options)


@pytest.mark.parametrize("solver", ["auto", "interior", "clarabel"])
def test_large_row_effects_do_not_hide_the_noise(solver):
    effects = 1e6 * np.arange(6)[:, None]
    result = mt.project(MATRIX + effects, solver=solver)
    np.testing.assert_allclose(result.matrix - effects, mt.project(MATRIX).matrix, atol=1e-6)
    assert not mt.certify_projection(MATRIX + effects, MATRIX + effects).ok

"""An answer that passes is near the optimum, and the optimum passes."""

import numpy as np
import pytest
from false_passes import Findings, search
from known_optima import FAMILIES
from scipy.optimize import isotonic_regression

import mtp2opt as mt

RISING, CONCAVE = mt.Monotone(axis=1), mt.LogConcave(axis=1)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_no_wrong_answer_passes_and_the_known_optimum_does(family):
    findings = Findings()
    for seed, side in enumerate((5, 12, 40, 150)):
        search(family, seed, side, 6 if "convex" in family.__name__ else 30, findings)
    assert findings.failures == []
    assert findings.tried.total() >= 10


def test_the_search_finds_a_judge_that_overlooks_light_cells(monkeypatch):
    monkeypatch.setattr("mtp2opt.forms.linear.judge.cell_scales", lambda _, c, **__: 1 + 0 * c)
    findings = Findings()
    for seed in range(6):
        search(next(f for f in FAMILIES if f.__name__ == "symmetric"), seed, 8, 30, findings)
    assert any("passed" in failure for failure in findings.failures)


def test_violations_that_add_up_fail():
    i = np.arange(1000) - 499.5
    falling = np.exp(-9e-6 * np.outer(i, i))
    certificate = mt.certify(falling, falling / falling.sum())
    assert not certificate.ok
    assert certificate.reason.startswith("small errors in TotallyPositive() add up")
    assert mt.certify(falling, np.outer(falling.sum(1), falling.sum(0)) / falling.sum() ** 2).ok


def test_a_long_bowl_is_fitted_as_uniform():
    bowl = np.exp(4e-9 * (np.arange(20_000) - 9999.5) ** 2)[None]
    uniform = np.full(bowl.shape, 1 / bowl.size)
    np.testing.assert_allclose(mt.fit_table(bowl, constraints=[CONCAVE]).pmf, uniform, rtol=1e-6)
    assert mt.certify(bowl, uniform, constraints=[CONCAVE], tol=1e-8).ok
    assert not mt.certify(bowl, bowl / bowl.sum(), constraints=[CONCAVE]).ok


@pytest.mark.parametrize(("moved", "tol"), [(5000, 1e-5), (150, 1e-8), (0.01, 1e-8)])
def test_a_light_cell_between_heavy_ones_is_judged(moved, tol):
    counts = np.array([[1e12, 1e6, 1], [1e6, 3, 1e6], [1, 1e6, 1e12]])
    wrong = counts + moved * np.pad([[1, -1], [-1, 1]], (0, 1))
    certificate = mt.certify(counts, wrong / wrong.sum(), tol=tol)
    assert (certificate.ok, certificate.where) == (False, (1, 1))
    assert mt.certify(counts, counts / counts.sum(), tol=tol).ok


@pytest.mark.parametrize("solver", ["auto", "dykstra", "interior"])
def test_symmetry_averages_light_cells(solver):
    counts = np.array([[500, 3, 6e6, 1e5], [2e6, 7, 2e4, 80], [5e5, 6e5, 2, 0], [200, 2e6, 1, 500]])
    exact, symmetric = (counts + counts.T) / 2 / counts.sum(), [mt.Symmetric()]
    fit = mt.fit_table(counts, constraints=symmetric, solver=solver)
    np.testing.assert_allclose(fit.pmf, exact, rtol=1e-5)
    assert mt.certify(counts, exact, constraints=symmetric, tol=1e-8).ok


@pytest.mark.parametrize("seed", range(20))
def test_weighted_projection_is_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.normal(size=(3, 4)), np.round(1e5 ** rng.random((3, 4)))
    if seed == 0:
        y = [[-0.34, 1.09, 0.24, -0.07], [-0.58, 0.92, -0.17, -2.08], [2.1, -1.22, 0.48, 0.97]]
        weights = [[4137, 26, 1774, 1037], [8232, 281, 7, 6985], [478, 473, 1, 53]]
    exact = [isotonic_regression(row, weights=w).x for row, w in zip(y, weights, strict=True)]
    np.testing.assert_allclose(
        mt.project(y, weights, constraints=[RISING]).matrix, exact, atol=1e-5
    )


def test_rows_that_are_all_but_parallel_keep_their_cells():
    rows = [mt.Linear([[0, 1, -1], [-1e-8, 1e-8 - 1, 1]], lower=0)]
    np.testing.assert_allclose(mt.fit_table([[5, 0, 0]], constraints=rows).pmf, 1 / 3, rtol=1e-4)
    assert not mt.certify([[5, 0, 0]], [[1, 0, 0]], constraints=rows).ok
    assert mt.certify([[5, 0, 0]], np.full((1, 3), 1 / 3), constraints=rows).ok


@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
def test_a_projection_is_judged_against_the_range_and_not_the_level(offset):
    y = offset + np.array([[1.0, 0, 3, 2]])
    exact = offset + np.array([[0.5, 0.5, 2.5, 2.5]])
    assert mt.certify_projection(y, exact, constraints=[RISING]).ok
    assert not mt.certify_projection(y, exact + 0.1, constraints=[RISING]).ok

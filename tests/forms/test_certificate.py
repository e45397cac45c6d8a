import numpy as np
import pytest

import mtp2opt as mt
from tests.references import cvxpy_pmf, log_odds, random_table

GALTON = mt.datasets.load("galton")
MODELS = {
    "plain": {},
    "concave": {"constraints": [mt.TotallyPositive(), mt.LogConcave(axis=1)]},
    "cap": {"constraints": [mt.TotallyPositive(), mt.CellBounds(upper=0.03)]},
    "floor": {"estimator": "floor", "floor": 1e-3},
    "convex": {"constraints": [mt.Convex(lambda theta: [log_odds(theta) >= 0])]},
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model = MODELS[request.param]
    return mt.fit_table(GALTON, **model), model


def test_the_optimum_passes_in_every_form(case):
    fit, model = case
    assert mt.certify(GALTON, fit.pmf, **model).ok
    assert mt.certify(GALTON, log_pmf=fit.log_pmf, **model).ok
    assert mt.certify(GALTON, fit).ok
    assert mt.certify(fit).ok


@pytest.mark.parametrize(
    "spoil",
    [
        lambda p: p * np.exp(1e-3 * np.random.default_rng(0).normal(size=p.shape)),
        lambda p: p * np.exp(1e-3 * np.outer(np.arange(11) > 5, np.arange(14) > 6)),
        lambda p: np.outer(p.sum(1), p.sum(0)),
        lambda p: GALTON,
        lambda p: np.where(p == p.max(), np.nan, p),
        lambda p: np.where(p == p.max(), 0, p),
        lambda p: np.where(p == p.min(), -0.01, p),
    ],
    ids=["noise", "feasible tilt", "independence", "raw", "nan", "lost cell", "negative"],
)
def test_wrong_answers_fail(case, spoil):
    fit, model = case
    wrong = spoil(fit.pmf)
    assert not mt.certify(GALTON, wrong / np.nansum(wrong), **model).ok


@pytest.mark.parametrize("mass", [0, 0.999, 1.001, np.inf, np.nan])
def test_wrong_mass_fails(case, mass):
    fit, model = case
    with np.errstate(invalid="ignore"):
        assert not mt.certify(GALTON, fit.pmf * mass, **model).ok


@pytest.mark.parametrize("seed", range(8))
def test_an_outside_answer_may_be_tiny_where_ours_is_zero(seed):
    counts = random_table(seed, (5, 6), 0.5)
    counts[2] = 0
    plain = cvxpy_pmf(counts, lambda t: [log_odds(t) >= 0])
    assert plain.min() > 0
    assert mt.certify(counts, plain).ok
    bounded = cvxpy_pmf(counts, lambda t: [log_odds(t) >= -0.1, log_odds(t) <= 0.5])
    assert mt.certify(counts, bounded, constraints=[mt.LogOddsBounds(-0.1, 0.5)]).ok


def test_rows_through_vanished_cells_are_checked():
    counts, constraints = [[1, 3], [0, 0], [3, 1]], [mt.LogOddsBounds(lower=-0.1)]
    certificate = mt.certify(counts, np.divide(counts, 8), constraints=constraints)
    assert certificate.residuals["primal"] == pytest.approx(np.log(9) / 2 - 0.1)


def test_mass_off_the_support_is_a_residual():
    certificate = mt.certify([[1, 0], [0, 1]], [[0.5, 1e-3], [0, 0.499]])
    assert certificate.residuals["outside support"] == pytest.approx(1e-3)


def test_margins_are_relative():
    assert not mt.certify([[1e12, 0], [0, 1]], [[1, 0], [0, 1e-24]]).ok


@pytest.mark.parametrize("flip", [lambda a: a, np.transpose, np.flip, lambda a: np.flip(a).T])
def test_heavy_cells_do_not_hide_an_error_in_light_ones(flip):
    # Each table is its own MLE. Each wrong answer is totally positive with the right margins.
    block = np.array([[3, 1, 0], [1, 3, 0], [0, 0, 1e13]])
    wrong_block = np.array([[2, 2, 0], [2, 2, 0], [0, 0, 1e13]])
    band = np.array([[9e12, 1e12], [6, 4], [4, 6], [1e12, 9e12]])
    wrong_band = np.array([[9e12, 1e12], [5, 5], [5, 5], [1e12, 9e12]])
    for counts, wrong in (block, wrong_block), (band, wrong_band):
        assert mt.certify(flip(counts), flip(counts / counts.sum()), tol=1e-8).ok
        assert mt.certify(flip(counts), flip(wrong / wrong.sum())).worst == "local"
        assert not mt.certify(flip(counts), flip(wrong / wrong.sum())).ok


def test_any_filling_of_the_unobserved_cells_is_optimal():
    counts, cap = [[5, 0], [0, 5]], [mt.CellBounds(upper=0.4)]
    assert mt.certify(counts, [[0.4, 0.2], [0, 0.4]], constraints=cap).ok
    assert not mt.certify(counts, [[0.4, 0.15], [0.1, 0.35]], constraints=cap).ok
    assert not mt.certify(counts, [[0.4, 0], [0, 0.4]], constraints=cap).ok


@pytest.mark.parametrize(
    ("answer", "message"),
    [({}, "either"), ({"pmf": [[1]], "log_pmf": [[0]]}, "either"), ({"pmf": [[1]]}, "shape")],
)
def test_bad_arguments(answer, message):
    with pytest.raises(mt.InputError, match=message):
        mt.certify([[1, 2]], **answer)


@pytest.mark.parametrize(
    "constraints",
    [[], [mt.TotallyPositive(), mt.Symmetric()], [mt.Convex(lambda theta: [])]],
    ids=str,
)
def test_a_light_cell_in_a_heavy_line_is_judged(constraints):
    counts = np.array([[1e6, 1], [1, 1e6]])
    assert mt.certify(counts, counts / counts.sum(), constraints=constraints).ok
    for light in 1e-200, 4e-7:
        assert not mt.certify(counts, [[0.5, light], [light, 0.5]], constraints=constraints).ok


@pytest.mark.parametrize("heavy", [1e9, 1e10, 1e11])
def test_light_cells_are_fitted_under_other_constraints(heavy):
    counts = heavy * np.eye(4) + [[0, 2, 0, 1], [1, 0, 3, 0], [0, 1, 0, 2], [1, 0, 1, 0]]
    fit = mt.fit_table(counts, constraints=[mt.TotallyPositive(), mt.Symmetric()])
    np.testing.assert_allclose(fit.pmf, mt.fit_table(counts + counts.T).pmf, rtol=1e-3)


def test_a_fit_is_judged_by_the_pmf_that_it_holds():
    fit = mt.fit_table([[9, 1], [1, 9]])
    fit.pmf[:] = 0.25
    assert not mt.certify(fit).ok


def test_a_wrong_total_is_named_beside_what_it_causes():
    assert "observed mass" in mt.certify(GALTON, 2 * mt.fit_table(GALTON).pmf).reason


def test_a_projection_is_sent_to_its_own_judge():
    with pytest.raises(mt.InputError, match="certify_projection"):
        mt.certify(mt.project(GALTON))

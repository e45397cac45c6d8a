"""Multipliers, warm starts and traces."""

import pickle

import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.datasets import simulated
from mtp2opt.solvers.driver import Run
from tests.references import ALL_SOLVERS, l1, random_table

TP = mt.TotallyPositive()
TRUTH = simulated.gaussian_pmf(30, 0.6)
COUNTS = simulated.draw(TRUTH, 1e5, rng=0)
LATER = COUNTS + simulated.draw(TRUTH, 100, rng=1)
MODELS = [
    [TP],
    [mt.ReverseRegular()],
    [mt.Stencil([[2, -2], [-2, 2]], lower=0)],
    [TP, mt.LogConcave(axis=1)],
    [mt.Symmetric(), mt.LogOddsBounds(-0.2, 0.3)],
    [TP, mt.LogOddsBounds(upper=99)],
]


def implied(constraints, multipliers, shape):
    pairs = zip(constraints, multipliers, strict=True)
    return sum(c.rows(shape).matrix.T @ z.ravel() for c, z in pairs).reshape(shape)


@pytest.mark.parametrize("constraints", MODELS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_multipliers_account_for_the_departure_from_the_data(seed, constraints):
    counts = random_table(seed, (6, 6), 30)
    fit = mt.fit_table(counts, constraints=constraints)
    departure = implied(constraints, fit.multipliers, (6, 6))
    np.testing.assert_allclose(departure, fit.pmf - counts / counts.sum(), atol=1e-8)
    projection = mt.project(10 * np.sqrt(counts), 1 + counts, constraints=constraints)
    change = (1 + counts) * (projection.matrix - 10 * np.sqrt(counts))
    np.testing.assert_allclose(
        implied(constraints, projection.multipliers, (6, 6)), change, atol=1e-3
    )


def test_multipliers_have_the_shape_of_the_placements_and_the_sign_of_the_bound():
    fit = mt.fit_table(
        random_table(1, (4, 6), 30), constraints=[mt.ReverseRegular(), mt.LogConcave(1)]
    )
    assert [z.shape for z in fit.multipliers] == [(3, 5), (4, 4)]
    assert fit.multipliers[0].max() <= 0 <= fit.multipliers[1].min()


@pytest.mark.parametrize(
    "model",
    [
        *({"constraints": c} for c in MODELS),
        {"estimator": "floor"},
        {"constraints": [mt.CellBounds(upper=0.002)]},
    ],
    ids=str,
)
def test_certifying_a_fit_solves_nothing_and_still_judges(model, monkeypatch):
    fit = pickle.loads(pickle.dumps(mt.fit_table(COUNTS, **model)))
    with monkeypatch.context() as patch:
        patch.delattr(Run, "solve_form")
        assert mt.certify(fit).ok
        assert mt.certify(COUNTS, fit, tol=1e-8).ok
    assert not mt.certify(LATER + 100, fit).ok
    fit.log_pmf[:15] += 0.01
    assert not mt.certify(fit).ok


@pytest.mark.parametrize(
    ("solver", "constraints"),
    [
        *((solver, [TP]) for solver in ("auto", "dykstra", "knots", "interior", "cellwise")),
        ("dykstra", [TP, mt.Monotone(axis=1)]),
        ("interior", [TP, mt.LogConcave(axis=1)]),
    ],
    ids=str,
)
def test_a_warm_start_saves_iterations_and_changes_nothing(solver, constraints):
    model = {"solver": solver, "constraints": constraints}
    cold = mt.fit_table(LATER, **model)
    warm = mt.fit_table(LATER, start=mt.fit_table(COUNTS, **model), **model)
    assert warm.iterations < cold.iterations
    assert l1(warm.pmf, cold.pmf) < 1e-6


def test_a_projection_starts_warm():
    noise = np.random.default_rng(0).normal(size=(30, 30))
    cold = mt.project(noise)
    warm = mt.project(noise, start=cold)
    assert warm.iterations < cold.iterations / 4
    np.testing.assert_allclose(warm.matrix, cold.matrix, atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "dykstra", "knots", "interior"])
def test_a_poor_start_does_no_harm(solver):
    counts, rng = random_table(2, (8, 9), 2), np.random.default_rng(0)
    other = mt.fit_table(counts[::-1] + np.eye(8, 9), constraints=[mt.Monotone(axis=0)])
    expected = mt.fit_table(counts).pmf
    for start in (
        other,
        np.zeros((8, 9)),
        np.full((8, 9), np.nan),
        1e200 ** rng.uniform(-1, 1, (8, 9)),
    ):
        assert l1(mt.fit_table(counts, solver=solver, start=start).pmf, expected) < 1e-6
    with pytest.raises(mt.InputError, match="start has shape"):
        mt.fit_table(counts, solver=solver, start=np.ones((2, 2)))


@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_a_trace_ends_at_the_fit_and_does_not_change_it(solver):
    fit, plain = (mt.fit_table(COUNTS, solver=solver, trace=trace) for trace in (True, False))
    trace = fit.trace
    assert plain.trace is None
    np.testing.assert_array_equal(fit.pmf, plain.pmf)
    assert list(trace) == ["iteration", "seconds", "residual"]
    assert trace["iteration"].is_monotonic_increasing
    assert trace["seconds"].is_monotonic_increasing
    assert trace["iteration"].iloc[-1] == fit.iterations
    assert trace["residual"].iloc[-1] <= (1e-4 if solver == "scs" else 1e-5)
    if solver not in ("ecos", "clarabel", "scs"):
        assert trace["residual"].iloc[0] > 1e-3


def test_a_projection_is_traced_all_the_way():
    trace = mt.project(np.random.default_rng(0).normal(size=(30, 30)), trace=True).trace
    assert trace["residual"].iloc[0] > 1e-3
    assert trace["residual"].iloc[-1] <= 1e-8


@pytest.mark.parametrize("constraints", [None, [mt.Symmetric()]], ids=["staircase", "linear"])
def test_a_users_callback_is_traced(constraints):
    def halving(counts, callback):
        exact = counts / counts.sum()
        for step in range(1, 31):
            callback(exact + 0.5**step * (0.25 - exact))
        return exact

    model = {"constraints": constraints, "solver": halving}
    residuals = mt.fit_table([[9, 1], [1, 9]], trace=True, **model).trace["residual"]
    np.testing.assert_allclose(residuals[11:20].to_numpy() / residuals[10:19], 0.5, rtol=0.01)
    assert mt.fit_table([[9, 1], [1, 9]], **model).certificate.ok


def test_a_fit_of_samples_has_its_trace_and_multipliers():
    joint = mt.fit_samples([1, 2, 3], [1, 3, 2], trace=True)
    assert joint.trace["residual"].iloc[-1] <= 1e-8
    assert joint.multipliers[0].shape == (2, 2)

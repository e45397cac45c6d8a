import pickle

import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.datasets import simulated
from mtp2opt.solvers import registry
from tests.references import ALL_SOLVERS, l1

COUNTS = simulated.draw(simulated.bilinear_pmf(16, 2), 1e4, rng=0)


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"time_limit": 1e-9}], ids=str)
@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_a_limit_raises_with_the_uncertified_result(solver, limit):
    with pytest.raises(mt.NotConvergedError, match="certificate FAILED") as caught:
        mt.fit_table(COUNTS, solver=solver, **limit)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert result.pmf.shape == COUNTS.shape
    assert not result.certificate.ok


@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_generous_limits_change_nothing(solver):
    fit = mt.fit_table(COUNTS, solver=solver, max_iter=100_000, time_limit=600)
    assert l1(fit.pmf, mt.fit_table(COUNTS, solver=solver).pmf) < 1e-7


@pytest.mark.parametrize("solver", ["auto", "dykstra", "knots", "interior"])
def test_a_tighter_tolerance_is_met(solver):
    assert mt.fit_table(COUNTS, solver=solver, tol=1e-11).certificate.error <= 1e-11


@pytest.mark.parametrize("estimator", ["mle", "box"])
def test_the_papers_stop_rule_is_close_but_uncertified(estimator):
    counts = simulated.draw(simulated.bilinear_pmf(16, 2), 1e5, rng=0)
    with pytest.raises(mt.NotConvergedError) as caught:
        mt.fit_table(counts, estimator=estimator, solver="cellwise", stop="paper")
    assert 1e-7 < l1(caught.value.result.pmf, mt.fit_table(counts, estimator=estimator).pmf) < 1e-2


def test_auto_picks_by_the_number_of_knots():
    assert mt.fit_table(simulated.rank_table(100, 0.5, rng=0)).solver == "knots"
    many = simulated.draw(simulated.gaussian_pmf(60, 0.9), 1e6, rng=0)
    assert mt.fit_table(many).solver == mt.fit_table(many / 1e6).solver == "dykstra"


def test_auto_moves_on_from_a_solver_that_claims_a_wrong_answer(monkeypatch):
    def wrong(form, options):
        yield mt.Solution(np.log(form.loss.weights))

    expected = mt.fit_table(COUNTS).pmf
    monkeypatch.setitem(registry.SOLVERS["dykstra"].accepts, "staircase", (wrong,))
    fit = mt.fit_table(COUNTS)
    assert fit.solver == "knots"
    assert l1(fit.pmf, expected) < 1e-7


@pytest.mark.parametrize("constraints", [None, [mt.LogConcave(axis=0)]], ids=["plain", "general"])
def test_a_users_solver_is_judged_like_any_other(constraints):
    right = mt.fit_table(COUNTS, constraints=constraints).log_pmf
    fit = mt.fit_table(COUNTS, constraints=constraints, solver=lambda *_: mt.Solution(right))
    assert fit.certificate.ok
    for wrong in right + 0.01, right[::-1], right * np.nan:
        with pytest.raises(mt.NotConvergedError):
            mt.fit_table(COUNTS, constraints=constraints, solver=lambda *_, t=wrong: mt.Solution(t))
    with pytest.raises(mt.InputError, match="must return a Solution"):
        mt.fit_table(COUNTS, constraints=constraints, solver=lambda *_: right)


def test_multipliers_of_the_wrong_sign_prove_nothing():
    def tight(problem, options):  # the optimum if the row were an equality
        return mt.Solution(np.log([[0.5, 0.5]]), np.array([-0.25]))

    with pytest.raises(mt.NotConvergedError, match=r"stationarity|local"):
        mt.fit_table([[1, 3]], constraints=[mt.Monotone(axis=1)], solver=tight)


def test_a_relaxation_cut_short_proves_nothing_about_the_whole_problem():
    with pytest.raises(mt.NotConvergedError, match="time limit") as caught:
        mt.fit_table(COUNTS, constraints=[mt.TotallyPositive(), mt.Symmetric()], time_limit=1e-9)
    cut_short = caught.value.result
    cut_short.log_pmf = mt.fit_table(COUNTS).log_pmf
    assert "Symmetric" in mt.certify(cut_short).reason

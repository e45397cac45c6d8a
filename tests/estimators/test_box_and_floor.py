import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.datasets import simulated
from tests.references import ALL_SOLVERS, cvxpy_pmf, l1, log_odds, random_table

SOLVERS = [solver for solver in ALL_SOLVERS if solver != "knots"]


def box(counts):
    frequencies = counts / counts.sum()
    low, high = np.log(2 / 3 * frequencies), np.log(np.minimum(2 * frequencies, 1))
    return lambda theta: [log_odds(theta) >= 0, theta >= low, theta <= high]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_box_on_real_tables(solver):
    for name in "glass", "midtown":
        counts = mt.datasets.load(name)
        fit = mt.fit_table(counts, estimator="box", solver=solver)
        assert l1(fit.pmf, cvxpy_pmf(counts, box(counts))) < 1e-5
    with pytest.raises(mt.InfeasibleError, match=r"TotallyPositive\(\) with the box .* cells"):
        mt.fit_table(mt.datasets.load("gilby"), estimator="box", solver=solver)
    for name in "crimtab", "galton", "job_satisfaction", "occupational_status":
        with pytest.raises(mt.InfeasibleError, match=r"undefined because cell \(\d+, \d+\)"):
            mt.fit_table(mt.datasets.load(name), estimator="box", solver=solver)


@pytest.mark.parametrize("seed", range(16))
def test_random_boxes_agree_with_plain_cvxpy_or_are_empty_for_both(seed):
    counts = simulated.draw(simulated.bilinear_pmf((6, 8), 1), 600, rng=seed) + 1
    expected = cvxpy_pmf(counts, box(counts))
    for solver in "auto", "dykstra", "interior", "cellwise":
        if expected is None:
            with pytest.raises(mt.InfeasibleError):
                mt.fit_table(counts, estimator="box", solver=solver)
        else:
            fit = mt.fit_table(counts, estimator="box", solver=solver)
            assert l1(fit.pmf, expected) < 1e-5
            assert fit.pmf.sum() == pytest.approx(1, abs=1e-12)
            assert mt.certify(counts, fit.pmf, estimator="box").ok


@pytest.mark.parametrize("floor", [None, 0.02])
@pytest.mark.parametrize("seed", range(5))
def test_the_floor_agrees_with_plain_cvxpy(seed, floor):
    counts, low = random_table(seed, (5, 6), 1), np.log(floor) if floor else -30
    expected = cvxpy_pmf(counts, lambda theta: [log_odds(theta) >= 0, theta >= low])
    for solver in "auto", "dykstra", "interior", "cellwise", "clarabel":
        fit = mt.fit_table(counts, estimator="floor", floor=floor, solver=solver)
        assert l1(fit.pmf, expected) < 1e-5, solver
        assert fit.pmf.min() > 0


@pytest.mark.parametrize("estimator", ["box", "floor"])
def test_a_users_cap_is_not_renormalised_away(estimator):
    constraints = [mt.TotallyPositive(), mt.CellBounds(upper=0.17)]
    fit = mt.fit_table(mt.datasets.load("glass"), constraints=constraints, estimator=estimator)
    assert fit.pmf.max() == pytest.approx(0.17, rel=1e-7)
    assert fit.pmf.sum() == pytest.approx(1, abs=1e-12)

import numpy as np
import pytest
from scipy import stats

import mtp2opt as mt
from mtp2opt.datasets.simulated import draw


@pytest.mark.parametrize(
    ("name", "independence", "mtp2"),
    [("galton", 293.071477, 71.183768), ("gilby", 0, 164.189792), ("glass", 791.020710, 1.168911)],
)
def test_statistics_of_real_tables(name, independence, mtp2):
    for null, expected in ("independence", independence), ("mtp2", mtp2):
        test = mt.likelihood_ratio_test(mt.datasets.load(name), null=null, n_resamples=9)
        assert test.statistic == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("counts", [[[6, 2], [3, 7]], [[3, 0], [0, 3]], [[30, 25], [20, 30]]])
def test_two_by_two_tables_give_fishers_one_sided_test(counts):
    exact = stats.fisher_exact(counts, alternative="greater").pvalue
    for null, table in ("independence", counts), ("mtp2", counts[::-1]):
        test = mt.likelihood_ratio_test(table, null=null, n_resamples=4000, rng=0)
        assert test.pvalue == pytest.approx(exact, abs=4 * test.standard_error)


@pytest.mark.parametrize("null", ["independence", "mtp2"])
@pytest.mark.parametrize("counts", [[[1, 2, 3]], [[4, 0], [5, 0]], [[2, 4], [3, 6]]])
def test_no_evidence_gives_a_p_value_of_one(counts, null):
    assert mt.likelihood_ratio_test(counts, null=null, n_resamples=99, rng=0).pvalue == 1


def test_the_level_holds_when_half_the_cells_are_sparse():
    # All minors but one are tight, and small expected counts inflate G² beyond independence.
    means = np.kron([[30, 1.5], [1.5, 30]], np.ones((12, 12)))
    rng = np.random.default_rng(0)
    tables = (draw(means / means.sum(), means.sum(), rng=rng) for _ in range(150))
    tests = [mt.likelihood_ratio_test(t, null="mtp2", n_resamples=19, rng=rng) for t in tables]
    assert sum(test.pvalue <= 0.05 for test in tests) <= stats.binom.ppf(0.999, 150, 0.05)


def test_a_seed_repeats_and_empty_lines_change_nothing():
    counts = mt.datasets.load("job_satisfaction")
    first = mt.likelihood_ratio_test(counts, n_resamples=200, rng=5)
    second = mt.likelihood_ratio_test(np.pad(counts, 1), n_resamples=200, rng=5)
    np.testing.assert_array_equal(first.null_distribution, second.null_distribution)
    assert first.pvalue == second.pvalue == (1 + sum(first.null_distribution > 6.179199)) / 201


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[1, 2.5]], {}, r"cell \(0, 1\) is not a whole number"),
        ([[2**31, 1]], {}, "limit"),
        ([[1, 2]], {"null": "tp2"}, "unknown null"),
        ([[1, 2]], {"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_input(counts, options, message):
    with pytest.raises(mt.InputError, match=message):
        mt.likelihood_ratio_test(counts, **options)


def test_each_resample_has_the_statistic_of_its_own_fit():
    counts = mt.datasets.load("job_satisfaction")
    test = mt.likelihood_ratio_test(counts, null="mtp2", n_resamples=30, rng=3)
    shuffled = stats.random_table(counts.sum(axis=1), counts.sum(axis=0))
    tables = shuffled.rvs(30, random_state=np.random.default_rng(3))
    inflation = test.null_distribution / [mt.fit_table(table).deviance for table in tables]
    np.testing.assert_allclose(inflation, inflation[0], rtol=1e-6)
    assert inflation[0] == pytest.approx(1)  # this fit has no more small cells than independence

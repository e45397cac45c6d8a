import io
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

import mtp2opt as mt
from mtp2opt.harness import check_bounds
from mtp2opt.harness.bounds import METHODS


def form_24(p, n, delta, m):
    terms = [k ** (m - k) * np.sum((n * p * (1 - p)) ** k) for k in range(1, m // 2 + 1)]
    return (sum(terms) / delta) ** (1 / m) / n


def test_form_24_is_caught_at_its_counterexample():
    def from_samples(counts, delta):
        return radius

    radius = form_24(np.full(1400, 1 / 1400), 100, 0.05, 14)
    methods = [partial(form_24, m=14), from_samples, partial(mt.linf.known_radius, m=14)]
    report = check_bounds("uniform:1400", n=100, methods=methods, replicates=3000, rng=0)
    exact, sampled, repaired = report.records()
    assert not report.ok
    assert report.failures == [exact, sampled]
    assert 1 - exact["coverage_high"] == pytest.approx(0.0756, abs=1e-4)
    assert 1 - repaired["coverage_low"] == pytest.approx(0.00135, abs=1e-5)
    assert sampled["coverage_low"] < exact["coverage_high"] < sampled["coverage_high"] < 0.95
    assert repr(report).count("UNDER-COVERS") == 2


def test_a_fixed_radius_is_caught_where_sampling_cannot_see():
    bound = partial(form_24, m=20)
    [row] = check_bounds("uniform:300", n=100, delta=1e-4, methods=bound, replicates=10).failures
    assert 1 - row["coverage_high"] == pytest.approx(3.75e-4, rel=0.01)


def test_against_the_binomial():
    # An error of exactly 0.1 is covered, which makes 0.1 the oracle's radius.
    methods = {"tie": lambda counts, level: 0.1, "oracle": mt.linf.oracle_radius}
    report = check_bounds([0.5, 0, 0.5], n=100, methods=methods, replicates=2050, rng=1)
    truth = binom.cdf(60, 100, 0.5) - binom.cdf(39, 100, 0.5)
    sampled, exact = report.records()
    assert sampled["coverage_low"] < truth < sampled["coverage_high"]
    assert exact["coverage_low"] == pytest.approx(truth)
    assert sampled["coverage"] == exact["coverage"]
    assert (sampled["ratio"], sampled["simulated_ratio"]) == pytest.approx((1, 1))
    assert sampled["replicates"] == 2050
    assert report.ok


def test_every_method_on_a_grid():
    deltas = [0.1, lambda n: n**-2.0]
    report = check_bounds(n=[20, 200], delta=deltas, methods=METHODS, replicates=5, rng=0)
    frame = report.to_frame()
    assert len(frame) == 2 * 2 * 2 * len(METHODS)
    assert sorted(set(frame["delta"])) == pytest.approx([2.5e-5, 2.5e-3, 0.1])
    assert frame["ratio"].min() > 1
    assert frame["simulated_oracle"].isna().equals(frame["delta"] < 1e-4)
    assert report.ok
    report.plot().savefig(io.BytesIO())


def test_a_bound_that_raises_or_gives_nan_fails():
    methods = [lambda counts, delta: 1 / 0, lambda counts, delta: np.nan, "mcdiarmid"]
    report = check_bounds({"a": 0.5, "b": 0.5}, n=10, methods=methods, replicates=20)
    raised, undefined = report.failures
    assert "ZeroDivisionError" in raised["note"]
    assert undefined["coverage"] == 0
    assert "ZeroDivisionError" in repr(report)


def test_past_the_exact_oracle():
    [row] = check_bounds([0.5, 0.5], n=10**8, methods="mcdiarmid", rng=0).records()
    assert np.isnan(row["oracle"])
    assert row["simulated_oracle"] == pytest.approx(1.96 * 0.5e-4, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"distributions": [0.5, 0.6]}, "add up to 1"),
        ({"distributions": "poisson"}, "unknown distribution"),
        ({"distributions": "zipf:0"}, "unknown distribution"),
        ({"delta": 0.95}, "not the confidence level"),
        ({"n": 2.5}, "whole number"),
        ({"methods": ["best"]}, "unknown method"),
        ({"replicates": 10**12}, "at most"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(mt.InputError, match=message):
        check_bounds(**arguments)

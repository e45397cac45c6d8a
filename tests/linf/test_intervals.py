import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from mtp2opt import InputError, linf

DRINKS = {"tea": 30, "mate": 1, "coffee": 50, "NA": 15, "milk": 4, "cola": 0}


def test_reference_limits():
    found = linf.intervals(DRINKS)
    assert (found.low[2], found.high[2]) == pytest.approx((0.3797921553, 0.6114415917), rel=1e-9)
    assert (found.low[1], found.high[1]) == pytest.approx((0, 0.08135810243), rel=1e-9)
    assert found.unseen_high == found.high[5] == pytest.approx(0.06256208970, rel=1e-9)
    assert found.radius == pytest.approx(0.5 - 0.3797921553, rel=1e-8)


@pytest.mark.parametrize("n", [5, 1000, 10**6, 10**9])
@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-20])
def test_limits_are_the_outer_ends_of_their_roots(n, delta):
    for count in {2, 3, n // 2, n - 1, min(999, n - 1), min(1000, n - 1), max(n - 1000, 2)}:
        found = linf.intervals([count, n - count], delta=delta)
        low, high = found.low[0] * np.array([1, 1 + 1e-9]), found.high[0] * np.array([1, 1 - 1e-9])
        for ratios in (
            stats.binom.sf(count - 1, n, low) / low,
            special.betaincc(count + 1, n - count, high) / high,  # binom.cdf loses digits here
        ):
            assert ratios[0] <= delta / 2 * (1 + 1e-9)
            assert ratios[1] > delta / 2


def test_repeated_and_colliding_counts_get_their_own_limits():
    counts = np.random.default_rng(0).choice([0, 1, 7, 7 + 2**16, 7 + 2**17], 20000)
    found, n = linf.intervals(counts), counts.sum()
    for count in np.unique(counts):
        alone = linf.intervals([count, n - count])
        assert set(found.low[counts == count]) == {alone.low[0]}
        assert set(found.high[counts == count]) == {alone.high[0]}


@pytest.mark.parametrize("kind", [dict, Counter, pd.Series])
def test_labels_survive_selection_and_pickling(kind):
    found = linf.intervals(kind(DRINKS))
    top = pickle.loads(pickle.dumps(found.top(3)))
    assert list(found.labels) == list(DRINKS)
    assert list(top.labels) == ["coffee", "tea", "NA"]
    assert (top.n, top.radius) == (100, found.radius)
    pd.testing.assert_frame_equal(top.to_frame(), found.to_frame().loc[["coffee", "tea", "NA"]])
    assert top.to_frame().loc["tea"].tolist() == [30, 0.3, found.low[0], found.high[0]]


def test_top_keeps_positions_and_the_order_of_ties():
    found = linf.intervals([2, 5, 2, 5])
    assert found.top(3).labels.tolist() == [1, 3, 0]
    assert len(found.top(99)) == 4
    for k in (0, -1, 1.5):
        with pytest.raises(InputError, match="k "):
            found.top(k)


def test_tuples_are_single_labels():
    found = linf.intervals(Counter([("of", "the"), ("in", "a"), ("of", "the")]))
    assert found.to_frame()["count"].to_dict() == {("of", "the"): 2, ("in", "a"): 1}


def test_summary_is_short_and_shows_distinct_limits():
    lines = repr(linf.intervals(np.arange(10**8, 10**8 + 1000))).splitlines()
    assert len(lines) == 14
    assert lines[-2] == "... 990 more"
    assert len(set(lines[2].split()[2:])) == 3
    assert r"'a\x1b[2J'" in repr(linf.intervals({"a\x1b[2J": 1}))


def test_plot_draws_the_limits_and_keeps_text_as_text(tmp_path):
    found = linf.intervals({r"$\frac$": 7, "b": 9, "c": 1})
    figure = found.plot(2)
    figure.savefig(tmp_path / "intervals.png")
    (axes,) = figure.axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == [
        "b",
        r"$\frac$",
        "(each unseen)",
    ]
    assert axes.collections[0].get_segments()[0][:, 0].tolist() == [found.low[1], found.high[1]]
    with pytest.raises(InputError, match="at most 200"):
        linf.intervals(np.ones(300)).plot(300)


def test_one_proportion():
    assert linf.binomial_radius(30, 100) == pytest.approx(0.3812515799)
    assert linf.thulin_approximation(30, 100) == pytest.approx((0.2109717786, 0.4006054449))
    assert linf.thulin_approximation(1, 100)[0] < 0
    for y in (0, 1, 30, 100):
        expected = stats.binomtest(y, 100).proportion_ci(0.99)
        assert linf.clopper_pearson(y, 100, delta=0.01) == pytest.approx(expected, abs=1e-10)
    with pytest.raises(InputError, match="more than the 3 trials"):
        linf.clopper_pearson([1, 4], 3)


def test_clopper_pearson_where_scipys_inverse_fails():
    n = 10**9
    low, high = linf.clopper_pearson([999, 1000, n - 1000, n - 999], n, delta=2.5e-3)
    ends = special.gammaincinv(1000, 1.25e-3), special.gammainccinv(1000, 1.25e-3)
    assert n * np.array([low[1], high[0]]) == pytest.approx(ends, abs=0.01)
    assert n * (1 - np.array([high[2], low[3]])) == pytest.approx(ends, abs=0.01)


def test_tiny_levels_where_scipys_binomial_quantile_fails():
    """Asked for the 1e-20 point of Bin(10000, 4e-5), binom.isf says 10000; it is at most 16."""
    assert linf.clopper_pearson(17, 10000, delta=2e-20)[0] > 4e-5
    assert 14 < 10000 * linf.oracle_radius([4e-5, 1 - 4e-5], 10000, delta=1e-20) <= 16

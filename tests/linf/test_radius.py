import math

import numpy as np
import pytest
from scipy import stats

from mtp2opt import InputError, datasets, linf

COUNTS = np.array([50, 30, 15, 4, 1])
P = COUNTS / 100


def zipf(size):
    weights = np.arange(1.0, size + 1) ** -1.1
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("counts", "delta", "expected"),
    [
        (COUNTS, 0.05, 0.1196874501),
        ([100] * 100, 1e-8, 0.007917849354),
        ([50000, 30000, 20000], 0.05, 0.003524512714),
    ],
)
def test_default_radius(counts, delta, expected):
    assert linf.radius(counts, delta=delta) == pytest.approx(expected, rel=1e-4)


def test_all_distinct_draws():
    """Plain chords give 0.06169520135; no label-blind radius can be below 0.0366."""
    assert 0.0366 < linf.radius([1] * 100) < 0.99 * 0.06169520135


def test_census():
    assert linf.radius(datasets.load("census")) == pytest.approx(3.163136937e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("counts", "method", "expected"),
    [
        ([10000], "mcdiarmid", 0.02223873415),
        (COUNTS, "moment-printed", 0.1781091318),
        (COUNTS, "moment", 0.1526997799),
        (COUNTS, "moment-simplified", 4.061336416),
        (COUNTS, "bernstein", 1.315457350),
        (COUNTS, "bernstein-sharp", 0.7262074423),
    ],
)
def test_the_papers_radii(counts, method, expected):
    assert linf.radius(counts, method=method) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("moment", 0.1399170043),
        ("moment-printed", 0.3413105513),
        ("bernstein-ranked", 0.3715207126),
        ("bernstein-entropy", 0.3820531658),
        ("bernstein-log-n", 0.4449383194),
    ],
)
def test_radii_for_a_known_distribution(method, expected):
    assert linf.known_radius(P[::-1], 100, method=method) == pytest.approx(expected, rel=1e-9)


def test_variances_and_the_reference_line():
    assert linf.max_variance([0.1, 0.6, 0.3]) == pytest.approx(0.24)
    assert linf.ranked_variance([0.1, 0.6, 0.3]) == pytest.approx(0.21 * math.log(3))
    assert linf.normal_reference(P, 100) == pytest.approx(1.959963985 * 0.05)


def form_24(p, n, delta, m):
    total = sum(k ** (m - k) * ((n * p * (1 - p)) ** k).sum() for k in range(1, m // 2 + 1))
    return (total / delta) ** (1 / m) / n


@pytest.mark.parametrize(
    ("size", "n", "delta", "m", "false_miss", "repaired_miss"),
    [
        (1400, 100, 0.05, 14, 0.0756, 0.00135),
        (300, 100, 1e-4, 20, 3.75e-4, 1.7e-5),
        (10000, 10000, 1e-8, 38, 6.32e-7, 1.8e-10),
    ],
)
def test_form_24_of_theorem_1_is_false(size, n, delta, m, false_miss, repaired_miss):
    assert form_24(P, 100, 0.05, 8) == pytest.approx(0.1546095661)
    p = np.full(size, 1 / size)
    miss = linf.oracle_tail(p, n, form_24(p, n, delta, m))
    assert delta < miss == pytest.approx(false_miss, rel=0.01)
    miss = linf.oracle_tail(p, n, linf.known_radius(p, n, delta=delta, m=m))
    assert delta > miss == pytest.approx(repaired_miss, rel=0.03)


@pytest.mark.parametrize("m", [2, 4, 6, 20, 40])
@pytest.mark.parametrize("n", [1, 3, 100])
def test_repaired_theorem_1_bounds_the_true_moment(n, m):
    p, k = np.array([0.988, 0.01, 0.002]), np.arange(n + 1.0)[:, None]
    moment = (stats.binom.pmf(k, n, p) * (k - n * p) ** m).sum()
    assert 0.05 * (n * linf.known_radius(p, n, m=m)) ** m >= moment * (1 - 1e-12)


def test_the_papers_radii_dominate_their_repairs():
    rng = np.random.default_rng(0)
    for _ in range(100):
        counts = rng.multinomial(int(10 ** rng.uniform(0.31, 7)), rng.dirichlet([0.3] * 5))
        options = {"m": 2 * int(rng.integers(2, 73)), "delta": 10 ** rng.uniform(-12, -0.31)}
        repaired = linf.radius(counts, method="moment", **options)
        assert linf.radius(counts, method="moment-printed", **options) > repaired
        assert linf.radius(counts, method="moment-simplified", **options) > repaired


@pytest.mark.parametrize(
    "options", [{"m": 2}, {"m": 146}, {"delta": 1e-40}], ids=["low", "high", "implied"]
)
def test_printed_theorem_2_refuses_outside_its_range(options):
    with pytest.raises(InputError, match="from 4 to 144"):
        linf.radius([61, 61], method="moment-printed", **options)
    assert 0 < linf.radius([61, 61], method="moment", **options) < math.inf


@pytest.mark.parametrize(
    ("p", "n", "delta", "ceiling"),
    [
        (zipf(100), 1000, 0.05, 1.08),
        (zipf(100), 10**4, 0.05, 1.04),
        (zipf(100), 10**5, 0.05, 1.02),
        (zipf(10**4), 10**4, 0.05, 1.05),
        (zipf(100), 10**5, 1e-10, 1.02),
        (np.full(100, 0.01), 10**4, 0.05, 1.05),
        (np.full(10**4, 1e-4), 100, 0.05, 3.16),
        (np.full(10**4, 1e-4), 10**4, 1e-8, 2.5),
    ],
)
def test_default_radius_is_close_to_the_oracle(p, n, delta, ceiling):
    samples = np.random.default_rng(0).multinomial(n, p, size=100)
    ratios = np.array([linf.radius(counts, delta=delta) for counts in samples])
    ratios /= linf.oracle_radius(p, n, delta=delta)
    assert 1 < round(ratios.mean() - 2 * stats.sem(ratios), 2) <= ceiling

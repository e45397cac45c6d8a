"""Each step in the proof of the default radius, checked on its own."""

import math

import numpy as np
import pytest
from scipy import stats

from mtp2opt import linf
from mtp2opt.linf import majorization
from mtp2opt.linf.majorization import UnionBound, mass_caps
from mtp2opt.linf.tails import excess_table


def straying(means, n, t):
    above = stats.binom.sf(np.floor(means + t), n, means / n)
    return above + stats.binom.cdf(np.ceil(means - t) - 1, n, means / n)


@pytest.mark.parametrize("seed", range(60))
def test_both_envelopes_lie_above_the_tail(seed):
    rng = np.random.default_rng(seed)
    n = int(10 ** rng.uniform(0.7, 9))
    span = n / 2 if seed % 4 == 0 else (n / 2) ** rng.random()
    t = min(1 + rng.uniform(0.3, 6) * math.sqrt(span), n - 0.5)
    inside = rng.uniform(0, span, 8)
    jumps = np.r_[np.ceil(inside + t) - t - 1e-6, np.floor(inside - t) + t + 1e-6]
    means = np.r_[span, span / 1000, inside, jumps[(jumps > 0) & (jumps < span)]]
    for mean, truth in zip(means, straying(means, n, t), strict=True):
        weights = np.zeros((2, majorization.GRID_CELLS + 2))
        majorization._spread(weights[0], mean / span * majorization.GRID_CELLS, 1.0)
        # Row 0 meets the symbol with the convex envelope, and row 1 with the rising one.
        assert UnionBound(n, span, np.array([mean]), weights, 0)(t) >= truth * (1 - 1e-9)


def test_refined_table_lies_above_the_tail_at_small_means():
    rng = np.random.default_rng(3)
    for _ in range(300):
        n = int(10 ** rng.uniform(0.4, 6))
        t, span = min(30 ** rng.random(), n - 0.1), min(15, n / 2)
        means = np.linspace(0, span, 1000)
        above = stats.binom.sf(np.floor(means + t), n, means / n)
        assert (np.interp(means, *excess_table(n, t, span)) >= above * (1 - 1e-9)).all()


def test_union_bound_holds_when_its_premises_are_tight():
    rng = np.random.default_rng(1)
    ratios = []
    for _ in range(300):
        n = int(10 ** rng.uniform(1, 6))
        p = rng.dirichlet(np.full(int(10 ** rng.uniform(0.31, 2.5)), 10 ** rng.uniform(-1, 2)))
        counts = rng.multinomial(n, p)
        ranked, means = -np.sort(-counts[counts > 0]), -np.sort(-n * p)
        caps = np.r_[means.cumsum()[: len(ranked) - 1], n]
        bound = UnionBound.given(ranked, caps, n, np.abs(counts - n * p).max() + 1e-9)
        t = min(1 + rng.uniform(1, 4) * math.sqrt(means[0]), n - 0.5)
        if (truth := straying(means, n, t).sum()) > 1e-200:
            ratios.append(truth / bound(t))
    assert 0.9 < max(ratios) <= 1 + 1e-9


@pytest.mark.parametrize("n", [400, 10**4, 10**9])
def test_caps_are_no_lower_than_clopper_pearson(n):
    counts = np.random.default_rng(2).multinomial(n, np.full(600, 1 / 600))
    ranked = -np.sort(-counts[counts > 0])
    caps, rank = mass_caps(ranked, n, 0.01)[:-1], np.arange(1, len(ranked))
    totals, levels = ranked.cumsum()[:-1], 0.01 / (rank * (rank + 1))
    assert len(caps) > majorization.EXACT_RANKS
    assert (stats.binom.cdf(totals, n, caps / n) <= levels * (1 + 1e-9)).all()
    assert (stats.binom.cdf(totals, n, (caps - 2) / n) > levels).all()


def test_sparse_shortcut_fails_only_if_a_cap_does():
    """Place one symbol just beyond the radius: its count must then have been a rare one."""
    n, delta, counts = 1000, 1e-6, [3] + [2] * 40 + [1] * 917
    reach = linf.radius(counts, delta=delta)
    level = majorization.CAP_SHARE * delta / 2
    chances = [stats.binom.cdf(count, n, count / n + reach) for count in range(4)]
    assert max(chances) == pytest.approx(level, rel=1e-6)
    assert stats.binom.cdf(3 + 2, n, 2 * reach) < level / 3


def test_coverage_where_a_shape_parameter_is_1000():
    """With SciPy's inverse for the caps, this distribution was missed with probability 0.052."""
    n, heavy, dust, spread = 10**12, 12000, 1200, 700
    # Deviations of the second symbol, and of all but the first together, which mirror the first's.
    own, rest = np.ogrid[-spread : spread + 1, -spread : spread + 1]
    joint = stats.poisson.pmf(heavy + own, heavy) * stats.poisson.pmf(dust + rest - own, dust)
    for dust_count in (1000, 1200):
        radii = [
            n * linf.radius([n - second - dust_count, second] + [1] * dust_count)
            for second in (heavy - 220, heavy, heavy + 220)
        ]
        assert 0.01 < joint[np.maximum(abs(own), abs(rest)) > min(radii)].sum() < 0.05

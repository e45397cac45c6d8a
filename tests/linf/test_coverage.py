"""Every bound keeps its level: exactly on small alphabets, and by simulation on hard ones."""

import math
from collections import Counter
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy import special, stats

from mtp2opt import linf

SMALL = [(2, 2), (2, 5), (2, 20), (2, 300), (3, 10), (3, 30), (4, 12), (6, 6)]
DELTAS = [0.5, 0.05, 1e-4]


@cache
def enumeration(size, n):
    """Return every sample, many distributions, and the chance and the error of each pair."""
    bars = np.array(list(combinations(range(n + size - 1), size - 1)))
    samples = np.diff(bars, prepend=-1, append=n + size - 1) - 1
    rng = np.random.default_rng(size * n)
    random = [rng.dirichlet(np.full(size, shape), 70) for shape in (0.2, 1, 10)]
    p = np.vstack([*random, np.tri(size) / np.arange(1, size + 1)[:, None]])
    return samples, p, *chances_and_errors(samples, p)


def chances_and_errors(samples, p):
    n = samples[0].sum()
    terms = special.xlogy(samples, p[:, None]) - special.gammaln(samples + 1)
    chances = np.exp(terms.sum(axis=2) + special.gammaln(n + 1))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    return chances, np.abs(samples / n - p[:, None]).max(axis=2)


def radii_of(samples, **options):
    shapes, index = np.unique(np.sort(samples), axis=0, return_inverse=True)
    return np.array([linf.radius(shape, **options) for shape in shapes])[index]


def worst_miss(chances, missed):
    return (chances * missed).sum(axis=1).max()


@pytest.mark.parametrize("method", linf.METHODS)
@pytest.mark.parametrize("delta", DELTAS)
def test_exact_coverage_of_radius(method, delta):
    for size, n in SMALL:
        samples, _, chances, errors = enumeration(size, n)
        assert worst_miss(chances, errors > radii_of(samples, delta=delta, method=method)) <= delta


def test_enumeration_would_catch_a_radius_that_is_a_fifth_too_small():
    samples, _, chances, errors = enumeration(2, 300)
    assert worst_miss(chances, errors > 0.8 * radii_of(samples)) > 0.05


def test_exact_coverage_with_the_smooth_table():
    n = 2600
    samples = np.c_[np.arange(n + 1), n - np.arange(n + 1)]
    share = np.linspace(0.36, 0.5, 200)
    chances, errors = chances_and_errors(samples, np.c_[share, 1 - share])
    radii = np.zeros(n + 1)  # an unlikely sample counts as a miss
    likely = chances.max(axis=0) > 1e-7
    radii[likely] = radii_of(samples[likely])
    assert worst_miss(chances, errors > radii) <= 0.05


def partitions(n, largest):
    if n == 0:
        yield ()
    for first in range(1, min(n, largest) + 1):
        yield from ((first, *rest) for rest in partitions(n - first, first))


@pytest.mark.parametrize("delta", DELTAS)
def test_exact_coverage_on_flat_distributions_with_small_counts(delta):
    n = 24
    shapes = list(partitions(n, n))
    radii = np.array([linf.radius(shape, delta=delta) for shape in shapes])
    ties = [math.prod(map(math.factorial, [*s, *Counter(s).values()])) for s in shapes]
    for size in [*range(1, 41), 100, 1000, 10**6]:
        ways = np.array([math.factorial(n) * math.perm(size, len(shape)) for shape in shapes])
        chances = (ways // np.array(ties) / size**n).astype(float)
        extremes = np.array([(s[0], s[-1] if len(s) == size else 0) for s in shapes])
        assert chances.sum() == pytest.approx(1)
        assert chances[np.abs(extremes / n - 1 / size).max(axis=1) > radii].sum() <= delta


@pytest.mark.parametrize(("n", "delta"), [(60, 1e-4), (200, 1e-8)])
@pytest.mark.parametrize("leaders", [1, 2])
def test_exact_coverage_of_equal_leaders_among_dust(n, delta, leaders):
    """All other symbols are so rare that none repeats: the case of the sparse shortcut."""
    counts = np.indices((14,) * leaders).reshape(leaders, -1).T
    radii = np.array([linf.radius([*c, *[1] * (n - c.sum())], delta=delta) for c in counts])
    outcomes = np.c_[counts, n - counts.sum(axis=1)]
    masses = np.r_[np.linspace(0.01, 0.49, 100), radii + 1e-9, radii + counts[:, 0] / n + 1e-9]
    misses = []
    for mass in masses[masses < 0.5]:
        chances = stats.multinomial.pmf(outcomes, n, [mass] * leaders + [1 - leaders * mass])
        misses.append(chances[np.abs(counts / n - mass).max(axis=1) > radii].sum())
    assert 0 < max(misses) <= delta


@pytest.mark.parametrize("delta", DELTAS)
def test_exact_coverage_of_intervals(delta):
    worst = 0
    for size, n in SMALL:
        samples, p, chances, _ = enumeration(size, n)
        limits = [linf.intervals([count, n - count], delta=delta) for count in range(n + 1)]
        low, high = np.array([(each.low[0], each.high[0]) for each in limits]).T[:, samples]
        missed = ((p[:, None] < low) | (p[:, None] > high)).any(axis=2)
        worst = max(worst, worst_miss(chances, missed))
    assert delta / 2 < worst <= delta


@pytest.mark.parametrize("method", linf.KNOWN_METHODS)
@pytest.mark.parametrize("delta", DELTAS)
def test_exact_coverage_of_known_radius(method, delta):
    for size, n in SMALL:
        _, p, chances, errors = (array[::-5] for array in enumeration(size, n))
        radii = np.array([linf.known_radius(each, n, delta=delta, method=method) for each in p])
        assert worst_miss(chances, errors > radii[:, None] + 1e-15) <= delta


@pytest.mark.parametrize("delta", DELTAS)
@pytest.mark.parametrize("n", [1, 10, 100])
def test_exact_coverage_of_one_proportion(n, delta):
    y, p = np.arange(n + 1), np.linspace(0, 1, 1001)[:, None]
    chances = stats.binom.pmf(y, n, p)
    low, high = linf.clopper_pearson(y, n, delta=delta)
    assert worst_miss(chances, (p < low) | (p > high)) <= delta
    assert worst_miss(chances, abs(y / n - p) > linf.binomial_radius(y, n, delta=delta)) <= delta


def with_dust(mass, symbols):
    return np.r_[mass, np.full(symbols, (1 - mass) / symbols)]


ADVERSARIES = {
    "halves": lambda n: np.ones(2),
    "thirds": lambda n: np.ones(3),
    "0.9 and dust": lambda n: with_dust(0.9, n),
    "0.3 and dust": lambda n: with_dust(0.3, 10 * n),
    "5/n and dust": lambda n: with_dust(5 / n, 100 * n),
    "uniform on 10": lambda n: np.ones(10),
    "uniform on n/10": lambda n: np.ones(n // 10),
    "uniform on n": lambda n: np.ones(n),
    "uniform on 100n": lambda n: np.ones(100 * n),
    "geometric": lambda n: 0.5 ** np.arange(50),
}


@pytest.mark.parametrize("name", ADVERSARIES)
@pytest.mark.parametrize("n", [100, 1000])
def test_simulated_coverage(name, n):
    p = ADVERSARIES[name](n)
    p, runs = p / p.sum(), 300
    radius_misses = interval_misses = 0
    for draws in np.random.default_rng(n).choice(len(p), (runs, n), p=p):
        seen, counts = np.unique(draws, return_counts=True)
        # p is sorted, so the first gap in the symbols seen is the likeliest unseen one.
        gap = np.count_nonzero(seen == np.arange(len(seen)))
        unseen = p[gap] if gap < len(p) else 0
        radius_misses += max(np.abs(counts / n - p[seen]).max(), unseen) > linf.radius(counts)
        found = linf.intervals(counts)
        covered = (found.low <= p[seen]) & (p[seen] <= found.high)
        interval_misses += not covered.all() or unseen > found.unseen_high
    assert max(radius_misses, interval_misses) <= stats.binom.isf(1e-3, runs, 0.05)

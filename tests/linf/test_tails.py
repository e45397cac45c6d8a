"""The compiled tails against exact arithmetic and SciPy's forward functions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats

from mtp2opt.linf import tails


@pytest.mark.parametrize("n", [1, 2, 7, 16, 60, 300])
def test_tail_matches_exact_arithmetic(n):
    rng = np.random.default_rng(n)
    for k in {1, n, *rng.integers(1, n + 1, 12).tolist()}:
        mean = Fraction(int(rng.integers(1, 64)) * k, 64)
        p = mean / n
        exact = sum(math.comb(n, j) * p**j * (1 - p) ** (n - j) for j in range(k, n + 1))
        expected = math.log(exact.numerator) - math.log(exact.denominator)
        found, _ = tails._tail(k, n, float(mean), float(n - mean), 1e-15)
        assert found == pytest.approx(expected, abs=2e-12)
        assert -2e-12 < tails._tail(k, n, float(mean), float(n - mean), 1e-3)[0] - found < 1e-3


@pytest.mark.parametrize("mean", [3.0, 907.0, 2.0**20, 2.0**38])
@pytest.mark.parametrize("z", [1.5, 4, 9])
def test_tail_keeps_its_digits_at_the_largest_n(mean, z):
    n = 2**40
    k = int(mean + z * math.sqrt(mean)) + 1
    above = math.exp(tails._tail(k, n, mean, n - mean, 1e-14)[0])
    assert above / special.betainc(k, n - k + 1, mean / n) == pytest.approx(1, rel=1e-8)
    if (k := int(mean - z * math.sqrt(mean))) >= 0:
        below = math.exp(tails._tail(n - k, n, n - mean, mean, 1e-14)[0])
        assert below / special.betaincc(k + 1, n - k, mean / n) == pytest.approx(1, rel=1e-8)


def test_upper_limit_where_scipys_inverse_fails():
    n = 10**9
    (limit,) = tails.upper_means(np.array([n - 1000]), n, np.array([1.25e-3]))
    assert n - limit == pytest.approx(special.gammaincinv(1000, 1.25e-3), abs=0.01)  # 907, not 1903


def test_upper_limits_are_tight_and_err_outwards():
    rng = np.random.default_rng(0)
    for n in (1, 3, 100, 10**4, 10**7):
        counts = np.minimum(n ** rng.random(200), n - 1).astype(np.int64)
        counts[:20] = n - 1 - counts[:20]
        levels = 10 ** rng.uniform(-30, -0.7, 200)
        limits = tails.upper_means(counts, n, levels) / n
        assert (special.betaincc(counts + 1, n - counts, limits) <= levels * (1 + 1e-11)).all()
        assert (special.betaincc(counts + 1, n - counts, limits * (1 - 1e-9)) > levels).all()


def test_divergence_does_not_cancel_at_the_largest_n():
    n, mean, shift = 10**12, 3e11, 1e6
    normal = stats.norm.sf(shift / math.sqrt(mean * (1 - mean / n)))
    both = tails._normal_bound(n, mean, shift) + tails._normal_bound(n, mean, -shift)
    assert both == pytest.approx(2 * normal, rel=1e-9)

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

from mtp2opt import InputError, metrics
from mtp2opt.datasets import simulated


@pytest.mark.parametrize("seed", range(5))
def test_distances_match_scipy_and_keep_their_order(seed):
    p, q = np.random.default_rng(seed).dirichlet(np.ones(12), 2)
    assert metrics.kl_divergence(p, q) == pytest.approx(stats.entropy(p, q))
    assert metrics.total_variation(p, q) == pytest.approx(distance.cityblock(p, q) / 2)
    assert metrics.sup_norm(p, q) == pytest.approx(distance.chebyshev(p, q))
    assert metrics.hellinger(p, q) == pytest.approx(distance.euclidean(p**0.5, q**0.5))
    assert metrics.hellinger_squared(p, q) <= metrics.kl_divergence(p, q)


def test_the_papers_family_has_the_corner_ratio_asked_for():
    assert metrics.corner_ratio(simulated.bilinear_pmf((4, 9), 2)) == pytest.approx(np.exp(2))


def test_shapes_must_match():
    with pytest.raises(InputError, match="shape"):
        metrics.total_variation([[0.5, 0.5]], [[0.5], [0.5]])


def test_counts_are_not_taken_for_a_pmf():
    with pytest.raises(InputError, match="p sums to 3"):
        metrics.kl_divergence([1, 2], [0.5, 0.5])

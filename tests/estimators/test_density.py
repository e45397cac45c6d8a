import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import mtp2opt as mt
from mtp2opt.datasets.simulated import truncated_gaussian_pdf, truncated_gaussian_sample

X, Y = truncated_gaussian_sample(2000, rng=0)
UNIT = (0, 1), (0, 1)
EDGES = [0, 0.1, 0.5, 1]


@pytest.mark.parametrize("bins", [5, (3, 7), EDGES, (EDGES, 4), (EDGES, [0, 0.7, 1])], ids=str)
def test_it_is_the_fit_of_numpys_histogram(bins):
    counts, x_edges, y_edges = np.histogram2d(X, Y, bins, UNIT)
    density = mt.fit_density(X, Y, bins=bins, range=UNIT)
    np.testing.assert_array_equal(density.x_edges, x_edges)
    np.testing.assert_array_equal(density.y_edges, y_edges)
    np.testing.assert_array_equal(density.pmf, mt.fit_table(counts).pmf)
    assert density.x_marginal == pytest.approx(np.histogram(X, x_edges, density=True)[0])
    assert density.y_marginal == pytest.approx(np.histogram(Y, y_edges, density=True)[0])


def test_points_on_edges_are_counted_where_the_pdf_puts_them():
    x, y = np.linspace(0, 1, 11), np.linspace(-3, 7, 11)
    density = mt.fit_density(x, y, bins=10)
    np.testing.assert_array_equal(density.fit.counts, np.diag([1] * 9 + [2]))
    assert density.pdf(x, y) == pytest.approx(np.array([1] * 9 + [2, 2]) / 11 / 0.1)
    assert density.pdf([-1e-9, 1 + 1e-9], [-3, 7]).tolist() == [0, 0]


def test_samples_follow_the_density():
    density = pickle.loads(pickle.dumps(mt.fit_density(X, 5 * Y, bins=(EDGES, 2))))
    points = density.sample(100_000, rng=0)
    counts = np.histogram2d(*points.T, (density.x_edges, density.y_edges))[0]
    assert np.abs(counts / 100_000 - density.pmf).max() < 0.006
    assert points[points[:, 0] > 0.5, 0].std() == pytest.approx(0.5 / np.sqrt(12), rel=0.02)


def test_hellinger_distance_matches_adaptive_quadrature():
    density = mt.Density([0, 0.3, 0.8], [0, 1], [[0.25], [0.75]])  # it misses part of the support
    overlap = sum(
        np.sqrt(mass / (b - a))
        * integrate.dblquad(lambda y, x: np.sqrt(truncated_gaussian_pdf(x, y)), a, b, 0, 1)[0]
        for a, b, mass in [(0, 0.3, 0.25), (0.3, 0.8, 0.75)]
    )
    assert density.hellinger_squared(truncated_gaussian_pdf) == pytest.approx(2 - 2 * overlap)


def test_automatic_bins_are_near_the_best_and_beat_any_histogram():
    errors = []
    for seed in range(8):
        x, y = truncated_gaussian_sample(10_000, rng=seed)
        fits = [mt.fit_density(x, y, bins=n, range=UNIT) for n in ("auto", *range(6, 30, 2))]
        raw = [mt.Density(f.x_edges, f.y_edges, f.fit.counts / 10_000) for f in fits[1:]]
        fitted, plain = (
            [d.hellinger_squared(truncated_gaussian_pdf) for d in g] for g in (fits, raw)
        )
        errors.append([fitted[0], min(fitted[1:]), min(plain)])
    chosen, best, histogram = np.mean(errors, axis=0)
    assert chosen < min(1.3 * best, histogram)


def test_automatic_bins_depend_on_neither_order_nor_repeats_nor_solver():
    x, y, weights = X[:300], Y[:300], np.random.default_rng(0).integers(0, 3, 300)
    weighted = mt.fit_density(x, y, weights)
    repeated = mt.fit_density(np.repeat(x, weights)[::-1], np.repeat(y, weights)[::-1])
    np.testing.assert_array_equal(weighted.pmf, repeated.pmf)
    assert np.abs(mt.fit_density(x, y, weights, solver="clarabel").pmf - weighted.pmf).sum() < 1e-5


@pytest.mark.parametrize("estimator", ["mle", "box"])
@pytest.mark.parametrize("size", [2, 9, 500])
def test_automatic_bins_survive_few_points_and_an_empty_box(size, estimator):
    density = mt.fit_density(X[:size], Y[:size], np.full(size, 0.3), estimator=estimator)
    assert density.fit.counts.sum() == pytest.approx(0.3 * size)
    assert density.pdf(X[:size], Y[:size]).min() > 0


def test_the_papers_rule():
    smooth = mt.RateBins(smoothness=3, holder_constant=1, least_density=1)
    assert (smooth.count(1000), smooth.count(999), smooth.count(1)) == (10, 9, 1)
    rough = mt.RateBins(smoothness=0.5, holder_constant=5, least_density=0.2)
    assert len(mt.fit_density(X, Y, bins=rough).pmf) == int(np.sqrt(400 / np.log(400)))


def test_names_are_plotted_as_text():
    figure = mt.fit_density(pd.Series(X, name="$\\bad$"), Y, bins=4).plot()
    figure.draw_without_rendering()
    assert "$\\bad$" in [axes.get_xlabel() for axes in figure.axes]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([0, np.nan, 1], {}, "entry 1 is NaN"),
        ([0, 1], {}, "lengths differ"),
        ([2, 2, 2], {}, "x is constant"),
        ([0, 1, 2], {"range": UNIT}, "x: entry 2 is outside the range"),
        ([0, 1, 2], {"bins": EDGES}, "x: entry 2 is outside the range"),
        ([0, 1, 1], {"range": (0, 1)}, "range must be"),
        ([0, 1, 1], {"bins": EDGES, "range": ((0, 2), (0, 1))}, "disagree"),
        ([0, 1, 1], {"bins": 0}, "positive whole"),
        ([0, 1, 1], {"bins": 2.5}, "positive whole"),
        ([0, 1, 1], {"bins": [0, 1, 1]}, "strictly increasing"),
        ([0, 1, 1], {"bins": "scott"}, "bins must be"),
        ([0, 1, 1], {"bins": 10**9}, "past the limit"),
        (["a", "b", "c"], {}, "text"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(mt.InputError, match=message):
        mt.fit_density(x, [0, 0.5, 1], **options)


def test_the_scale_of_the_weights_does_not_choose_the_bins():
    shapes = {mt.fit_density(X, Y, np.full(len(X), w)).pmf.shape for w in (1e-3, 1, 1000)}
    assert len(shapes) == 1
    rule = mt.RateBins(smoothness=1, holder_constant=1, least_density=1)
    assert len(mt.fit_density(X, Y, np.full(len(X), 1 / len(X)), bins=rule).pmf) == rule.count(
        len(X)
    )


def test_automatic_bins_look_for_a_grid_that_suits_the_constraints():
    capped = mt.fit_density(X, Y, constraints=[mt.TotallyPositive(), mt.CellBounds(upper=0.02)])
    assert capped.pmf.max() <= 0.02 + 1e-9
    symmetric = mt.fit_density(X, Y.round(1), constraints=[mt.Symmetric()])
    np.testing.assert_allclose(symmetric.pmf, symmetric.pmf.T, atol=1e-9)

"""The paper's density estimator: bin the points, and fit the table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mtp2opt.arrays import Floats, as_finite, as_floats, as_generator, broadcast, check_positive
from mtp2opt.errors import InfeasibleError, InputError, NotConvergedError
from mtp2opt.estimators.autobins import Search
from mtp2opt.estimators.binning import Grid
from mtp2opt.estimators.heights import allows_unequal_bins, on_grid
from mtp2opt.estimators.points import Points, tabulate
from mtp2opt.estimators.results import Fit, FromFit
from mtp2opt.estimators.statement import as_constraints
from mtp2opt.estimators.table import fit_table
from mtp2opt.model.shapes import Symmetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


def fit_density(
    x: Any,
    y: Any,
    weights: Any = None,
    *,
    bins: Any = "auto",
    range: Any = None,
    rng: Any = 0,
    **options: Any,
) -> DensityFit:
    """Estimate a density that is constant on each cell of a grid, by equations (3.5) to (3.8).

    Parameters
    ----------
    x, y : 1-D array_like
        The points.
    weights : 1-D array_like, optional
        Non-negative weights. A point of weight zero is left out.
    bins : "auto", int, array_like or RateBins
        The number of bins a side, or their edges; a pair gives x and y their own. "auto" chooses
        edges by cross-validation, with narrower bins where the points crowd.
    range : ((x_low, x_high), (y_low, y_high)), optional
        The rectangle, by default the least that holds the points. A point outside is an error.
    rng : seed or numpy.random.Generator
        Deals the folds. The default is fixed, so that a fit can be repeated.
    **options
        Those of `fit_table`. ``estimator="box"`` is the form that the paper's theorem covers.
        `Monotone` and `LogConcave` describe the density, whatever the widths of the bins, and
        `Symmetric` gives x and y one range.

    Returns
    -------
    DensityFit
        The certified fit, as a density.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> geyser = mt.datasets.load("old_faithful")
    >>> density = mt.fit_density(geyser["eruptions"], geyser["waiting"], bins=(7, 10))
    >>> density.pmf.shape, float(density.pdf(2, 90))
    ((7, 10), 0.0)
    """
    points = Points.of(x, y, weights)
    if points.x_scale.categories or points.y_scale.categories:
        raise InputError("categories have no density; use fit_samples")
    constraints = as_constraints(options.pop("constraints", None))
    shared = any(isinstance(constraint, Symmetric) for constraint in constraints)
    check_positive("time_limit", limit := options.pop("time_limit", None))
    deadline = perf_counter() + (limit or np.inf)

    def fit(grid: Grid, counts: Floats, **settings: Any) -> Fit:
        left = limit and max(deadline - perf_counter(), 1e-9)
        stated = [on_grid(constraint, grid) for constraint in constraints]
        return fit_table(counts, constraints=stated, time_limit=left, **settings)

    def fit_on(grid: Grid, counts: Floats) -> DensityFit:
        names = points.x_scale.name, points.y_scale.name
        return DensityFit(grid, fit(grid, counts, **options), names)

    if not (isinstance(bins, str) and bins == "auto"):
        grid = Grid.of(bins, range, points, shared)
        return fit_on(grid, tabulate(*grid.locate(points.x, points.y), points.weights, grid.shape))
    # The grid depends on the estimator and not on the solver, so the fastest one chooses it.
    model = {name: options[name] for name in options.keys() & {"estimator", "floor"}}

    def estimate(grid: Grid, counts: Floats) -> Floats | None:
        with _unless_unsuitable(deadline):
            return fit(grid, counts, **model).pmf
        return None

    search = Search(points, Grid.of(1, range, points, shared), shared, rng)
    return fit_on(*search.best(estimate, equal=not all(map(allows_unequal_bins, constraints))))


@contextmanager
def _unless_unsuitable(deadline: float) -> Iterator[None]:
    """Pass over a grid on which there is no certified fit, unless that is for lack of time."""
    try:
        yield
    except InfeasibleError:
        pass
    except NotConvergedError:
        if perf_counter() >= deadline:
            raise


class Density:
    """A density that is constant on each cell of a grid, and 0 outside it.

    Parameters
    ----------
    x_edges, y_edges : 1-D array_like
        The edges of the bins.
    pmf : 2-D array_like
        The mass of each cell, with x down the rows. It sums to 1.
    names : (str, str)
        What x and y are called.

    Examples
    --------
    >>> float(Density([0, 1, 2], [0, 1], [[0.25], [0.75]]).pdf(1.5, 0.5))
    0.75
    """

    def __init__(
        self,
        x_edges: ArrayLike,
        y_edges: ArrayLike,
        pmf: ArrayLike,
        names: tuple[str, str] = ("x", "y"),
    ) -> None:
        self.x_edges = as_finite(x_edges, "x_edges", ndim=1)
        self.y_edges = as_finite(y_edges, "y_edges", ndim=1)
        self._pmf, self.names = as_finite(pmf, "pmf", ndim=2, signed=False), names
        self._grid = Grid(self.x_edges, self.y_edges)
        if not (np.diff(self.x_edges) > 0).all() or not (np.diff(self.y_edges) > 0).all():
            raise InputError("the edges must be strictly increasing")
        if self._pmf.shape != self._grid.shape or abs(self._pmf.sum() - 1) > 1e-6:
            raise InputError(f"pmf must sum to 1 and have the grid's shape, {self._grid.shape}")

    @property
    def pmf(self) -> Floats:
        """The mass of each cell."""
        return self._pmf

    @property
    def heights(self) -> Floats:
        """The density on each cell."""
        return self.pmf / self._grid.areas

    @property
    def x_marginal(self) -> Floats:
        """The density of x on each of its bins."""
        return np.asarray(self.pmf.sum(axis=1) / np.diff(self.x_edges))

    @property
    def y_marginal(self) -> Floats:
        """The density of y on each of its bins."""
        return np.asarray(self.pmf.sum(axis=0) / np.diff(self.y_edges))

    def pdf(self, x: ArrayLike, y: ArrayLike) -> Any:
        """Evaluate the density. A point on an edge belongs to the cell that would count it.

        Examples
        --------
        >>> Density([0, 1, 2], [0, 1], [[0.25], [0.75]]).pdf([0, 1, 2, 3], 1)
        array([0.25, 0.75, 0.75, 0.  ])
        """
        u, v = broadcast(as_floats(x, "x"), as_floats(y, "y"))
        outside = (u < self.x_edges[0]) | (u > self.x_edges[-1])
        outside = outside | (v < self.y_edges[0]) | (v > self.y_edges[-1])
        values = np.where(outside, 0, self.heights[self._grid.locate(u, v)])
        return np.where(np.isnan(u) | np.isnan(v), np.nan, values)[()]

    def sample(self, n: int, *, rng: Any = None) -> Floats:
        """Draw `n` points, as the rows of an array with columns x and y.

        Examples
        --------
        >>> Density([0, 1, 2], [0, 1], [[0.25], [0.75]]).sample(5, rng=0).shape
        (5, 2)
        """
        if not (isinstance(n, Integral) and n >= 0):
            raise InputError(f"n must be a whole number of points, not {n!r}")
        generator = as_generator(rng)
        cells = generator.choice(self.pmf.size, n, p=self.pmf.ravel() / self.pmf.sum())
        sides = zip(
            (self.x_edges, self.y_edges), np.unravel_index(cells, self.pmf.shape), strict=True
        )
        return np.column_stack([generator.uniform(edges[at], edges[at + 1]) for edges, at in sides])

    def hellinger_squared(self, pdf: Callable[[Floats, Floats], ArrayLike]) -> float:
        """Integrate ``(sqrt(self.pdf) - sqrt(pdf)) ** 2`` over the plane.

        Gauss-Legendre quadrature covers each cell. Mass that `pdf` lacks there lies outside, and
        counts in full.

        Parameters
        ----------
        pdf : callable
            A density that takes two arrays of the same shape, and is smooth within each cell.

        Examples
        --------
        >>> halves = Density([0, 1, 2], [0, 1], [[1], [0]])
        >>> round(halves.hellinger_squared(lambda x, y: 0.5), 4)
        0.5858
        """
        (x, x_weights), (y, y_weights) = map(_quadrature, (self.x_edges, self.y_edges))
        truth = as_finite(pdf(*np.meshgrid(x, y, indexing="ij")), "pdf", signed=False)
        truth = np.broadcast_to(truth, (len(x), len(y)))
        squares = (np.sqrt(self.pdf(x[:, None], y)) - np.sqrt(truth)) ** 2
        return float(x_weights @ squares @ y_weights + max(0, 1 - x_weights @ truth @ y_weights))

    def to_frame(self) -> DataFrame:
        """Return one row for each cell: its edges, its mass and its density.

        Examples
        --------
        >>> list(Density([0, 1], [0, 1], [[1]]).to_frame())
        ['x_low', 'x_high', 'y_low', 'y_high', 'probability', 'density']
        """
        import pandas as pd

        i, j = np.indices(self.pmf.shape).reshape(2, -1)
        x, y = self.x_edges, self.y_edges
        edges = {"x_low": x[i], "x_high": x[i + 1], "y_low": y[j], "y_high": y[j + 1]}
        return pd.DataFrame(
            edges | {"probability": self.pmf.ravel(), "density": self.heights.ravel()}
        )

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the density with its two marginals. Long tails or spikes get an uneven scale.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Examples
        --------
        >>> figure = Density([0, 1, 2], [0, 1], [[0.25], [0.75]]).plot()
        """
        from mtp2opt.plot.samples import plot_density

        return plot_density(self.x_edges, self.y_edges, self.pmf, self.names, ax)

    def __repr__(self) -> str:
        x, y = (f"[{edges[0]:g}, {edges[-1]:g}]" for edges in (self.x_edges, self.y_edges))
        return f"Density of {self.names[0]} on {x} and {self.names[1]} on {y}"


class DensityFit(Density, FromFit):
    """A `Density` with the table fit behind it.

    Attributes
    ----------
    fit : Fit
        The fitted table, whose `log_pmf`, `log_likelihood`, `deviance`, `certificate` and
        `solver` are also attributes here.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_density([0, 1, 2], [0, 2, 1], bins=2).certificate.ok
    True
    """

    def __init__(self, grid: Grid, fit: Fit, names: tuple[str, str]) -> None:
        super().__init__(grid.x_edges, grid.y_edges, fit.pmf, names)
        self.fit = fit

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.fit}"


def _quadrature(edges: Floats) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(int(np.clip(400 // len(edges), 3, 64)))
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()

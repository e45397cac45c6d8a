"""Grids for a density: from a number, from edges, by the paper's rule, or by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtp2opt.arrays import (
    Floats,
    Ints,
    as_finite,
    as_generator,
    check_count,
    check_positive,
    refuse,
)
from mtp2opt.errors import InputError
from mtp2opt.estimators.points import Points, check_grid, tabulate

_MAX_AUTO_BINS = 500


@dataclass(frozen=True, kw_only=True)
class RateBins:
    """The number of bins a side that attains the paper's rate, by its equation (3.9).

    The constants describe the true density once its rectangle is mapped to the unit square.

    Parameters
    ----------
    smoothness : float
        Its Hölder exponent β; values above 1 count as 1.
    holder_constant : float
        Its Hölder constant R.
    least_density : float
        Its minimum.

    Examples
    --------
    >>> RateBins(smoothness=1, holder_constant=2, least_density=0.5).count(1000)
    8
    """

    smoothness: float
    holder_constant: float
    least_density: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, 0 if value is None else value)

    def count(self, size: float) -> int:
        """Return the number of bins for a sample of this size."""
        exponent, expected = 1 / (2 * min(self.smoothness, 1) + 1), self.least_density * size
        smooth = (self.holder_constant**2 * size / self.least_density) ** exponent
        filled = np.sqrt(expected / np.log(expected)) if expected > 1 else 1
        return max(1, int(min(smooth, filled) + 1e-9))  # 1000 ** (1 / 3) rounds to below 10


@dataclass(frozen=True)
class Grid:
    """Bins that include their lower edges, and in the last row and column their upper ones."""

    x_edges: Floats
    y_edges: Floats

    @classmethod
    def of(cls, bins: Any, extent: Any, points: Points) -> Grid:
        """Make the grid that `bins` and `range` describe, and check that it holds every point."""
        if isinstance(bins, RateBins):
            bins = bins.count(points.size)
        if isinstance(bins, str):
            raise InputError(f"bins must be 'auto', a number, edges or a pair, not {bins!r}")
        sides = bins if _is_pair(bins) else (bins, bins)
        x_side, y_side = map(_side, sides)
        sizes = (side if isinstance(side, int) else len(side) - 1 for side in (x_side, y_side))
        check_grid(next(sizes), next(sizes), "use fewer bins")
        x_ends, y_ends = (None, None) if extent is None else _extent(extent)
        return cls(
            _edges(x_side, x_ends, points.x, points.index, "x"),
            _edges(y_side, y_ends, points.y, points.index, "y"),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of bins along x and along y."""
        return len(self.x_edges) - 1, len(self.y_edges) - 1

    @property
    def areas(self) -> Floats:
        """The area of each cell."""
        return np.outer(np.diff(self.x_edges), np.diff(self.y_edges))

    def locate(self, x: Floats, y: Floats) -> tuple[Ints, Ints]:
        """Return the cell of each point, or the nearest for a point outside."""
        rows = np.searchsorted(self.x_edges[1:-1], x, side="right")
        return rows, np.searchsorted(self.y_edges[1:-1], y, side="right")


def cross_validate(
    points: Points, extent: Any, estimate: Callable[[Floats], Floats | None], rng: Any, square: bool
) -> list[Grid]:
    """Rank grids by the held-out integrated squared error of `estimate`, best first.

    That loss, unlike the log-likelihood, stays finite when a point lands in a zero cell.
    `estimate` returns None on a grid that does not suit the constraints.
    """
    x, y, weights = points.merged()
    # Equal points stay together: apart, they would predict each other on ever finer grids.
    count = 10 if len(x) < 20_000 else 5  # large samples have less noise and dearer fits
    folds = as_generator(rng).permutation(len(x)) % count
    distinct = [len(np.unique(values)) for values in (x, y)]
    most = [min(distinct)] * 2 if square else distinct
    grids, scores = [], []
    for side in _sides(min(_MAX_AUTO_BINS, max(most))):
        grids.append(grid := Grid.of([min(side, limit) for limit in most], extent, points))
        (m, n), (rows, columns) = grid.shape, grid.locate(x, y)
        held_out = tabulate(folds * m + rows, columns, weights, (count * m, n)).reshape(-1, m, n)
        scores.append(_score(held_out, estimate))
        losses, variances = np.transpose(scores)
        patience = 5 if side < 60 else 2
        if len(losses) - losses.argmin() > patience and (losses.min() < np.inf or side >= 60):
            break
    sides = np.array([max(grid.shape) for grid in grids], dtype=float)
    return [grids[k] for k in np.argsort(_smooth(sides, losses, variances), kind="stable")]


def _sides(most: int) -> Iterator[int]:
    side = 1
    while side <= most:
        yield side
        side = max(side + 1, round(1.2 * side))


def _score(held_out: Floats, estimate: Callable[[Floats], Floats | None]) -> tuple[float, float]:
    """Estimate the squared error on the unit square, less a constant, and its variance part."""
    loss = variance = 0.0
    for fold, test in enumerate(held_out):
        train = np.delete(held_out, fold, axis=0).sum(axis=0)
        if test.any() and train.any():
            if (pmf := estimate(train)) is None:
                return np.inf, 0
            loss += np.sum(pmf * (test.sum() * pmf - 2 * test))
            variance += np.sum(pmf * (test.sum() / train.sum() * train - test))
    scale = held_out[0].size / held_out.sum()
    return scale * loss, scale * variance


def _smooth(sides: Floats, losses: Floats, variances: Floats) -> Floats:
    """Refit the losses around the least, where neighbouring grids differ mostly by noise.

    The variance is measured well, as a power of the side n. The rest is squared bias, which
    falls as 1 / n².
    """
    best, smoothed = sides[losses.argmin()], losses.copy()
    near = (sides >= max(3, best / 2.5)) & (sides <= 2.5 * max(best, 4)) & (variances > 0)
    if len(n := sides[near]) > 3:
        variance = np.exp(_line(np.log(n), np.log(variances[near])))
        smoothed[near] = variance + _line(n**-2, losses[near] - variance)
    return smoothed


def _line(x: Floats, y: Floats) -> Floats:
    return np.asarray(np.polyval(np.polyfit(x, y, 1), x), dtype=float)


def _is_pair(bins: Any) -> bool:
    return np.iterable(bins) and len(bins) == 2  # type: ignore[arg-type]


def _side(bins: Any) -> int | Floats:
    if not np.iterable(bins):
        check_count("bins", np.asarray(bins).item())
        return int(bins)
    edges = as_finite(bins, "bins", ndim=1)
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError("the edges in bins must be at least two, and strictly increasing")
    return edges


def _extent(extent: Any) -> Floats:
    ends = as_finite(extent, "range")
    if ends.shape != (2, 2) or not (ends[:, 0] < ends[:, 1]).all():
        raise InputError(
            "range must be ((x_low, x_high), (y_low, y_high)), each low below its high"
        )
    return ends


def _edges(
    side: int | Floats, ends: Floats | None, values: Floats, index: Ints, name: str
) -> Floats:
    if values.min() == values.max():
        raise InputError(f"{name} is constant ({values[0]:g}), so the points have no density")
    if isinstance(side, int):
        low, high = (values.min(), values.max()) if ends is None else ends
        side = np.linspace(low, high, side + 1)
        if not (np.diff(side) > 0).all():
            raise InputError(f"the range of {name} is too narrow for so many bins")
    elif ends is not None and (ends != side[[0, -1]]).any():
        raise InputError(f"range and the edges in bins disagree about {name}")
    outside = np.zeros(index[-1] + 1, bool)
    outside[index] = (values < side[0]) | (values > side[-1])
    where = f"is outside the range [{side[0]:g}, {side[-1]:g}] ({outside.sum():,} in all)"
    refuse(outside, name, lambda _: where)
    return side

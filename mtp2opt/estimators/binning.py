"""Grids for a density: from a number, from edges, or by the paper's rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtp2opt.arrays import Floats, Ints, as_finite, check_count, check_positive, refuse
from mtp2opt.errors import InputError
from mtp2opt.estimators.points import Points, check_grid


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
    def of(cls, bins: Any, extent: Any, points: Points, shared: bool) -> Grid:
        """Make the grid that `bins` and `range` describe, and check that it holds every point.

        If `shared`, x and y have the same range unless they are given their own.
        """
        if isinstance(bins, RateBins):
            bins = bins.count(points.size)
        if isinstance(bins, str):
            raise InputError(f"bins must be 'auto', a number, edges or a pair, not {bins!r}")
        sides = bins if _is_pair(bins) else (bins, bins)
        x_side, y_side = map(_side, sides)
        sizes = (side if isinstance(side, int) else len(side) - 1 for side in (x_side, y_side))
        check_grid(next(sizes), next(sizes), "use fewer bins")
        if shared and extent is None and isinstance(x_side, int) and isinstance(y_side, int):
            both = np.append(points.x, points.y)
            extent = [(both.min(), both.max())] * 2 if np.ptp(both) else None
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

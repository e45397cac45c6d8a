"""The built-in constraints."""

import numpy as np
from numpy.typing import ArrayLike

from mtp2opt.arrays import Floats, is_frame, refuse
from mtp2opt.errors import InputError
from mtp2opt.model.constraints import (
    Linear,
    Shape,
    Stencil,
    check_bounds,
    describe_bounds,
    repeat_row,
)

LOG_ODDS = np.array([[1.0, -1.0], [-1.0, 1.0]])


class TotallyPositive(Stencil):
    """Positive dependence (MTP2): every local log odds ratio is at least 0.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[1, 3], [3, 1]], constraints=[mt.TotallyPositive()]).pmf.round(6)
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """

    def __init__(self) -> None:
        super().__init__(LOG_ODDS, lower=0)

    def __repr__(self) -> str:
        return "TotallyPositive()"


class ReverseRegular(Stencil):
    """Negative dependence (RR2): every local log odds ratio is at most 0.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[1, 3], [3, 1]], constraints=[mt.ReverseRegular()]).pmf.round(6)
    array([[0.125, 0.375],
           [0.375, 0.125]])
    """

    def __init__(self) -> None:
        super().__init__(LOG_ODDS, upper=0)

    def __repr__(self) -> str:
        return "ReverseRegular()"


class LogOddsBounds(Stencil):
    """Bounds on every local log odds ratio: numbers, or tables one smaller in each direction.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> fit = mt.fit_table([[9, 1], [1, 9]], constraints=[mt.LogOddsBounds(upper=1)])
    >>> fit.local_log_odds.round(6)
    array([[1.]])
    """

    def __init__(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> None:
        super().__init__(LOG_ODDS, lower, upper)

    def __repr__(self) -> str:
        return f"LogOddsBounds({describe_bounds(self.lower, self.upper)})"


class LogConcave(Stencil):
    """Log p is concave down each column (``axis=0``) or along each row (``axis=1``).

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[4, 1, 4]], constraints=[mt.LogConcave(axis=1)]).pmf.round(4)
    array([[0.3333, 0.3333, 0.3333]])
    """

    def __init__(self, axis: int) -> None:
        super().__init__(_along(axis, [-1, 2, -1]), lower=0)
        self.axis = axis

    def __repr__(self) -> str:
        return f"LogConcave(axis={self.axis})"


class Monotone(Stencil):
    """The pmf rises, or falls, down each column (``axis=0``) or along each row (``axis=1``).

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[3, 1, 6]], constraints=[mt.Monotone(axis=1)]).pmf.round(6)
    array([[0.2, 0.2, 0.6]])
    """

    def __init__(self, axis: int, *, increasing: bool = True) -> None:
        super().__init__(_along(axis, [-1, 1] if increasing else [1, -1]), lower=0)
        self.axis, self.increasing = axis, increasing

    def __repr__(self) -> str:
        return f"Monotone(axis={self.axis}, increasing={self.increasing})"


class Symmetric:
    """A square table equals its transpose.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[4, 0], [2, 4]], constraints=[mt.Symmetric()]).pmf.round(6)
    array([[0.4, 0.1],
           [0.1, 0.4]])
    """

    def rows(self, shape: Shape) -> Linear:
        """Return the constraint on a table of this shape."""
        size, width = shape
        if size != width:
            raise InputError(f"Symmetric needs a square table, but this one is {size}x{width}")
        i, j = np.triu_indices(size, 1)
        mirrored = np.column_stack([i * size + j, j * size + i])
        return Linear(repeat_row([1, -1], mirrored, size * size), 0, 0)

    def __repr__(self) -> str:
        return "Symmetric()"


class CellBounds:
    """Bounds on the probability, not its logarithm, of every cell: numbers or tables.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> mt.fit_table([[5, 0], [0, 5]], constraints=[mt.CellBounds(upper=0.4)]).pmf.round(6)
    array([[0.4, 0.1],
           [0.1, 0.4]])
    """

    def __init__(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> None:
        self.lower, self.upper = check_bounds(lower, upper)
        if is_frame(lower) or is_frame(upper):
            self.labelled = lower, upper  # to be matched to the table by label
        refuse(self.upper < 0, "upper", lambda _: "is negative, but bounds a probability")

    def rows(self, shape: Shape) -> Linear:
        """Return the constraint on a table of this shape."""
        with np.errstate(divide="ignore"):
            lower, upper = (np.log(np.maximum(bound, 0)) for bound in (self.lower, self.upper))
        return Stencil([[1]], lower, upper).rows(shape)

    def __repr__(self) -> str:
        return f"CellBounds({describe_bounds(self.lower, self.upper)})"


def _along(axis: int, weights: list[int]) -> Floats:
    if axis not in (0, 1):
        raise InputError(f"axis must be 0 or 1, not {axis!r}")
    return np.expand_dims(np.array(weights, dtype=float), 1 - int(axis))

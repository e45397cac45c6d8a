"""Sums of products in twice a float's precision, rounded once at the end.

A multiplier near 1 may pass through a cell of mass 1e-12, and a second difference of 1e-15 adds
up to 1e-3 over a million cells. Plain arithmetic would lose both in its rounding.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.jit import exact_kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ERROR = 2.0**-100  # a bound on what is still lost, relative to the sum of the terms' sizes
_NO_TAIL = np.zeros(0)


def product(
    matrix: csr_array, x: Floats, tail: Floats | None, offset: Floats, *, transposed: bool = False
) -> tuple[Floats, Floats]:
    """Return ``offset + matrix @ (x + tail)``, and the sizes ``abs(matrix) @ abs(x)``."""
    arrays = matrix.indptr, matrix.indices, matrix.data
    return _product(
        *arrays, np.array(x), _NO_TAIL if tail is None else tail, offset.copy(), transposed
    )


@exact_kernel
def add(x: Floats, tail: Floats, step: Floats) -> None:
    """Add `step` to the number ``x + tail``, in place."""
    for k in range(len(x)):
        total, lost = _two_sum(x[k], step[k])
        x[k], tail[k] = _two_sum(total, lost + tail[k])


@exact_kernel
def _product(
    starts: Ints, cells: Ints, values: Floats, x: Floats, tail: Floats, sums: Floats, flip: bool
) -> tuple[Floats, Floats]:
    lost, sizes, has_tail = np.zeros(len(sums)), np.zeros(len(sums)), len(tail) > 0
    for row in range(len(starts) - 1):
        if flip and x[row] == 0:
            continue
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            source, target = (row, cells[entry]) if flip else (cells[entry], row)
            value, j, i = values[entry], np.uint64(source), np.uint64(target)
            term = value * x[j]
            sums[i], error = _two_sum(sums[i], term)
            if abs(value) != 1:
                error += _product_error(value, x[j], term)
            lost[i] += error + value * tail[j] if has_tail else error
            sizes[i] += abs(term)
    for k in range(len(sums)):
        sums[k] += lost[k] if abs(sums[k]) < np.inf else 0.0
    return sums, sizes


@exact_kernel
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Return a + b as it rounds, and what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@exact_kernel
def _product_error(a: float, b: float, rounded: float) -> float:
    """Return what rounding lost in a * b, from halves whose products are exact (Dekker)."""
    wide_a, wide_b = 134217729.0 * a, 134217729.0 * b  # 2**27 + 1
    a_high, b_high = wide_a - (wide_a - a), wide_b - (wide_b - b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low

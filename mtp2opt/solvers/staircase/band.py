"""A staircase stored as a band, so that work follows the support and not the whole table.

Cell (i, j) lies at ``i * stride + j``. A stride above the longest row of the support keeps the
rows apart, and every cell's neighbours at fixed offsets.
"""

import numpy as np

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.jit import kernel


@kernel
def pack(
    table: Floats, first: Ints, last: Ints, rows: Floats, columns: Floats
) -> tuple[int, Mask, Floats, Floats, Floats]:
    """Return the stride; the support, data and lighter margin of each cell; and a start.

    The start is the data where counts are large enough to trust, and elsewhere independence,
    lowered to the level of a rare count. Data far from total positivity are not used at all.
    """
    (m, n), stride, least, gaps = table.shape, 0, 1.0, False
    for i in range(m):
        stride = max(stride, last[i] - first[i] + 1)
        for j in range(first[i], last[i]):
            least, gaps = min(least, table[i, j] or 1.0), gaps or table[i, j] == 0
    if stride % 64 == 0:  # a column would share a few cache sets, at five times the cost
        stride += 8
    size, rare = (m - 1) * stride + n, 3.5 * least * gaps
    if not _is_nearly_positive(table, first, last, rare):
        rare = 1.0
    live, (data, margins, start) = np.zeros(size, np.bool_), np.zeros((3, size))
    for i in range(m):
        for j in range(first[i], last[i]):
            cell, value = i * stride + j, table[i, j]
            live[cell], data[cell], margins[cell] = True, value, min(rows[i], columns[j])
            guess = value if value > rare else min(rows[i] * columns[j], rare)
            start[cell] = np.log(max(guess, 1e-308))
    return stride, live, data, margins, start


@kernel
def _is_nearly_positive(table: Floats, first: Ints, last: Ints, rare: float) -> bool:
    for i in range(1, len(first)):
        for j in range(first[i] + 1, last[i - 1]):
            a, b, c, d = table[i - 1, j - 1], table[i - 1, j], table[i, j - 1], table[i, j]
            if min(b, c) > rare and (max(a, rare) / b) * (max(d, rare) / c) < 0.01:
                return False
    return True


@kernel
def unpack(band: Floats, first: Ints, last: Ints, stride: int, outside: float) -> Floats:
    """Return the table that a band holds, with one value everywhere off the support."""
    table = np.full((len(first), last[-1]), outside)
    for i in range(len(first)):
        for j in range(first[i], last[i]):
            table[i, j] = band[i * stride + j]
    return table


@kernel
def overwrite(band: Floats, table: Floats, first: Ints, last: Ints, stride: int) -> None:
    """Copy a table's finite values on the support into a band."""
    for i in range(len(first)):
        for j in range(first[i], last[i]):
            if abs(table[i, j]) < np.inf:
                band[i * stride + j] = table[i, j]

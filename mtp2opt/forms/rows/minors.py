"""Recognise total positivity and its reverse from rows, whoever declared them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.jit import kernel
from mtp2opt.model.constraints import Constraint, Stencil

if TYPE_CHECKING:
    from mtp2opt.forms.rows.program import Program


class Minors(NamedTuple):
    """The rows of a program that say that a log odds ratio has one sign.

    `rows` holds one row for each adjacent minor that has any, and `corners` its first cell.
    `implied` marks every row that follows once all adjacent minors have that sign.
    """

    rows: Ints
    corners: Ints
    implied: Mask

    @classmethod
    def of(cls, program: Program, dependence: int) -> Minors:
        """Find the minors that are at least 0 (`dependence` +1) or at most 0 (-1)."""
        matrix, width = program.matrix, program.shape[-1]
        arrays = matrix.indptr, matrix.indices, matrix.data, program.bound, program.equality
        return cls(*_find(*arrays, matrix.shape[1], width, dependence))


def dependence_of_rows(program: Program) -> int:
    """Return +1 if the rows include total positivity, -1 for its reverse, and otherwise 0."""
    m, n = program.shape
    for sign in (1, -1) if 0 < (m - 1) * (n - 1) <= len(program.bound) else ():
        if len(Minors.of(program, sign).rows) == (m - 1) * (n - 1):
            return sign
    return 0


def dependence_of_pattern(operator: Constraint) -> int:
    """Answer as `dependence_of_rows` does for a stencil, without building its rows; else 0."""
    if not isinstance(operator, Stencil) or getattr(operator.rows, "__func__", 0) != Stencil.rows:
        return 0
    if operator.pattern.shape != (2, 2) or operator.lower.ndim or operator.upper.ndim:
        return 0
    (a, b), (c, d) = operator.pattern.tolist()
    side = {(0, np.inf): 1, (-np.inf, 0): -1}.get((operator.lower.item(), operator.upper.item()), 0)
    return int(side * ((a > 0) - (a < 0))) if a == -b == -c == d else 0


@kernel
def _find(
    starts: Ints,
    cells: Ints,
    values: Floats,
    bound: Floats,
    equality: Mask,
    size: int,
    width: int,
    sign: int,
) -> tuple[Ints, Ints, Mask]:
    rows, corners = np.empty(len(bound), np.int64), np.empty(len(bound), np.int64)
    implied, seen, count = np.zeros(len(bound), np.bool_), np.zeros(size, np.bool_), 0
    for row in range(len(bound)):
        k = starts[row]
        if starts[row + 1] - k != 4 or equality[row] or bound[row] > 0:
            continue
        a, b, c, d = cells[k], cells[k + 1], cells[k + 2], cells[k + 3]
        is_rectangle = b - a == d - c and a % width + (b - a) < width and (c - a) % width == 0
        if is_rectangle and values[k] == -values[k + 1] == -values[k + 2] == values[k + 3] == sign:
            implied[row] = True
            if b - a == 1 and c - a == width and bound[row] == 0 and not seen[a]:
                rows[count], corners[count], seen[a] = row, a, True
                count += 1
    return rows[:count], corners[:count], implied

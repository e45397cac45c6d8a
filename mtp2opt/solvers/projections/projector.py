"""Weighted projection onto the constraints, resumable and warm-started."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projections.sweeps import accelerated_sweeps, find_runs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RowArrays = tuple[Ints, Ints, Floats, Floats]

_MAX_SWEEPS = 200_000
_CHUNK = 5_000_000  # cell visits between looks at the clock, and at Ctrl-C
_NO_ROWS = np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 3))


class SparseRows:
    """Rows ``matrix @ theta >= bound`` in the form that `project_rows` reads."""

    def __init__(self, matrix: csr_array, bound: Floats, equality: Mask) -> None:
        self.matrix = matrix
        matrix.sum_duplicates()  # now, or SciPy reorders the entries later, under our copies
        self.table = np.column_stack([bound, np.where(equality, -np.inf, 0), np.zeros(len(bound))])
        starts, cells = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        self.arrays: RowArrays = starts, cells, matrix.data, self.table

    def measure(self, inverse: Floats) -> None:
        """Take the rows' lengths in the metric with these inverse weights."""
        lengths = self.matrix.power(2) @ inverse
        self.table[:, 2] = 1 / np.where(lengths > 0, lengths, 1)


class Projector:
    """Dykstra's method over pairs of rows, pairs of columns, and any further sparse rows.

    Alternating the two directions is what makes it fast: an error that pairs of rows remove
    slowly varies little down the columns, and pairs of columns remove it at once, unless it is
    smooth both ways, and then the knots pin it. Cell (i, j) is kept at ``i * stride + j``.
    """

    def __init__(
        self, minors: Mask, stride: int, rows: SparseRows | None = None, *, momentum: bool = True
    ) -> None:
        m, n = minors.shape[0] + 1, minors.shape[1] + 1
        size = (m - 1) * stride + n
        self.rows, self._stride, self.sweeps, self._momentum = rows, stride, 0, momentum
        self._sparse: RowArrays = rows.arrays if rows else _NO_ROWS
        self._state = np.zeros((3, 2 * size + len(self._sparse[3])))
        self._metric, self._pools = np.zeros((3, size)), np.empty((max(m, n), 4))
        self.max_sweeps = _MAX_SWEEPS if momentum else 20 * _MAX_SWEEPS
        self._runs = find_runs(minors, stride)
        self._chunk = 1 + _CHUNK // (size + len(self._sparse[1]))
        now = self._state[0]
        self.pair_dual, self.row_dual = now[size : 2 * size], now[2 * size :]
        self.theta, self.inverse = now[:size], self._metric[0]

    def run(self, tol: float, options: Options) -> float:
        """Project `theta` in the metric of `inverse`, and return the last sweep's change.

        A run at most doubles the sweeps made so far, so that a poor metric is soon replaced.
        """
        if self.rows:
            self.rows.measure(self.inverse)
        age, end = -1, min(max(500, self.sweeps) + self.sweeps, options.max_iter or self.max_sweeps)
        while True:
            done, age, change = accelerated_sweeps(
                self._state,
                self._metric,
                self._stride,
                self._runs,
                self._pools,
                *self._sparse,
                self._momentum,
                age,
                min(self._chunk, end - self.sweeps),
                tol,
            )
            self.sweeps += done
            if not change > tol or self.sweeps >= end or options.seconds_left < 0:
                return change

"""The Newton system of the interior point method, for a fixed A and changing diagonals.

curvature * move - A' d_dual      = right
A move + d_dual / stiffness       = shortfall
"""

from abc import ABC, abstractmethod

import numpy as np
import qdldl
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from mtp2opt.arrays import Floats, Ints
from mtp2opt.jit import kernel

_MAX_BAND = 5e7  # entries; a wider band than this is slower than the sparse factor, and too large
_REFINEMENTS = 2


class NormalEquations(ABC):
    """Eliminates the multipliers, which leaves ``diag(curvature) + A' diag(stiffness) A``.

    That squares the condition number, so the stiffness must be kept below 1 / `softness`.
    """

    softness = 1e-8

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix, self.transposed = matrix, matrix.T

    def factor(self, curvature: Floats, stiffness: Floats) -> None:
        """Factor the system, or raise `LinAlgError`."""
        self.stiffness = stiffness
        self._factor(curvature, stiffness)

    def solve(self, right: Floats, shortfall: Floats) -> tuple[Floats, Floats]:
        """Return the steps in theta and in the multipliers."""
        move = self._invert(right + self.transposed @ (self.stiffness * shortfall))
        return move, self.stiffness * (shortfall - self.matrix @ move)

    @abstractmethod
    def _factor(self, curvature: Floats, stiffness: Floats) -> None: ...

    @abstractmethod
    def _invert(self, right: Floats) -> Floats: ...


class Banded(NormalEquations):
    """Banded Cholesky, which suits stencils: dense arithmetic outruns a sparser factor."""

    def __init__(self, matrix: sparse.csr_array, order: Ints) -> None:
        super().__init__(matrix)
        self.order, self.place = order, np.argsort(order)
        self.rows = matrix.indptr.astype(np.int64), self.place[matrix.indices], matrix.data
        self.band = np.empty((len(order), _bandwidth(matrix, order) + 1))

    def _factor(self, curvature: Floats, stiffness: Floats) -> None:
        for ridge in 1e-15, 1e-13, 1e-10, 1e-6:  # the least that rounding has made necessary
            _assemble(self.band, curvature[self.order], stiffness, *self.rows, ridge)
            if lapack.dpbtrf(self.band.T, lower=1, overwrite_ab=1)[1] == 0:
                return
        raise np.linalg.LinAlgError

    def _invert(self, right: Floats) -> Floats:
        return np.asarray(lapack.dpbtrs(self.band.T, right[self.order], lower=1)[0][self.place])


class QuasiDefinite(NormalEquations):
    """Sparse LDL of ``[[diag(curvature), A'], [A, -diag(1 / stiffness)]]``, for any rows."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__(matrix)
        self.count, self.cells = matrix.shape
        blocks = [[sparse.eye_array(self.cells), matrix.T], [None, sparse.eye_array(self.count)]]
        self.upper = sparse.block_array(blocks, format="csc")
        self.upper.sort_indices()
        self.squares, self.solver = matrix.power(2).T, None

    def _factor(self, curvature: Floats, stiffness: Floats) -> None:
        ridged = curvature + 1e-15 * (self.squares @ stiffness)
        self.upper.data[self.upper.indptr[1:] - 1] = np.r_[ridged, -1 / stiffness]
        if self.solver is not None:
            self.solver.update(self.upper, upper=True)  # a bad pivot shows only in the residuals
            return
        try:
            self.solver = qdldl.Solver(self.upper, upper=True)
        except RuntimeError as error:
            raise np.linalg.LinAlgError from error

    def _invert(self, right: Floats) -> Floats:
        assert self.solver is not None
        return np.asarray(self.solver.solve(np.r_[right, np.zeros(self.count)])[: self.cells])


class Pivoted:
    """Sparse LU of the whole system, with pivoting and iterative refinement."""

    softness = 1e-14

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix

    def factor(self, curvature: Floats, stiffness: Floats) -> None:
        """Factor the system, or raise `LinAlgError`."""
        from scipy.sparse.linalg import splu

        self.scales, diagonal = np.minimum(stiffness, 1), sparse.diags_array
        rows = [diagonal(self.scales) @ self.matrix, diagonal(self.scales / stiffness)]
        self.whole = sparse.block_array([[diagonal(curvature), -self.matrix.T], rows], format="csc")
        try:
            self.factors = splu(self.whole)
        except (RuntimeError, MemoryError) as error:
            raise np.linalg.LinAlgError from error

    def solve(self, right: Floats, shortfall: Floats) -> tuple[Floats, Floats]:
        """Return the steps in theta and in the multipliers."""
        target = np.r_[right, self.scales * shortfall]
        step = self.factors.solve(target)
        for _ in range(_REFINEMENTS):
            step += self.factors.solve(target - self.whole @ step)
        return step[: len(right)], step[len(right) :]


def normal_equations(matrix: sparse.csr_array, columns: Ints) -> NormalEquations:
    """Choose a factorisation, given the table column of each variable in row-major order."""
    cells = matrix.shape[1]
    orders = [np.arange(cells), np.argsort(columns, kind="stable")]
    widths = [_bandwidth(matrix, order) for order in orders]
    narrow = 3 * np.sqrt(cells) + 10
    if min(widths) > narrow and np.diff(matrix.indptr).max() < narrow:
        pattern = abs(matrix)
        graph = sparse.csr_array(pattern.T @ pattern)
        orders.append(reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.int64))
        widths.append(_bandwidth(matrix, orders[-1]))
    if min(widths) > max(narrow, 200) or min(widths) * cells > _MAX_BAND:
        return QuasiDefinite(matrix)
    return Banded(matrix, orders[np.argmin(widths)])


def _bandwidth(matrix: sparse.csr_array, order: Ints) -> int:
    places, starts = np.argsort(order)[matrix.indices], matrix.indptr[:-1]
    starts = starts[np.diff(matrix.indptr) > 0]
    spans = np.maximum.reduceat(places, starts) - np.minimum.reduceat(places, starts)
    return int(spans.max(initial=0))


@kernel
def _assemble(
    band: Floats,
    curvature: Floats,
    stiffness: Floats,
    starts: Ints,
    cells: Ints,
    values: Floats,
    ridge: float,
) -> None:
    band.fill(0)
    for row in range(len(stiffness)):
        for a in range(starts[row], starts[row + 1]):
            for b in range(starts[row], starts[row + 1]):
                if cells[b] >= cells[a]:
                    band[cells[a], cells[b] - cells[a]] += stiffness[row] * values[a] * values[b]
    for cell in range(len(curvature)):
        band[cell, 0] += curvature[cell] + ridge * band[cell, 0]

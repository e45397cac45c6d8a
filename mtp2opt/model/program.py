"""Any linear constraints, brought to the one sparse form that the general solvers read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.errors import InfeasibleError, InputError
from mtp2opt.model.constraints import Constraint, Linear, Shape, name_of, repeat_row
from mtp2opt.model.staircase import Staircase, minors_of


@dataclass(frozen=True)
class Program:
    """The rows ``matrix @ theta.ravel() >= bound``, each scaled to a largest entry of 1.

    Attributes
    ----------
    equality
        The rows that must hold exactly.
    source, index
        For each row, which of `names` it came from, and its place among all the rows.
    live
        The cells with positive probability. A vanished cell that a row still touches keeps a
        finite theta, which stands for how fast it vanishes, and has no term in the loss.
    """

    matrix: sparse.csr_array
    bound: Floats
    equality: Mask
    source: Ints
    index: Ints
    live: Mask
    names: tuple[str, ...]
    shape: Shape

    @classmethod
    def of(cls, constraints: Sequence[Constraint], shape: Shape) -> Program:
        """State constraints on the full grid."""
        cells = shape[0] * shape[1]
        none = sparse.csr_array((0, cells)), np.zeros(0), np.zeros(0, bool), np.zeros(0, int)
        parts = [none]
        for index, constraint in enumerate(constraints):
            rows = _rows(constraint, shape)
            fixed = (rows.lower == rows.upper) & np.isfinite(rows.lower)
            below, above = rows.lower > -np.inf, (rows.upper < np.inf) & ~fixed
            for sign, bound, kept in (1, rows.lower, below), (-1, rows.upper, above):
                if kept.any():
                    matrix = rows.matrix if kept.all() else rows.matrix[kept]
                    source = np.full(matrix.shape[0], index)
                    parts.append((sign * matrix, sign * bound[kept], fixed[kept], source))
        matrices, *vectors = zip(*parts, strict=True)
        matrix = sparse.vstack(matrices, format="csr")
        bound, equality, source = map(np.concatenate, vectors)
        lengths, scale = np.diff(matrix.indptr), np.ones(len(bound))
        scale[lengths > 0] = np.maximum.reduceat(abs(matrix.data), matrix.indptr[:-1][lengths > 0])
        matrix.data /= np.repeat(scale, lengths)
        names, places = tuple(map(name_of, constraints)), np.arange(len(bound))
        return cls(
            matrix, bound / scale, equality, source, places, np.ones(cells, bool), names, shape
        )

    @classmethod
    def of_staircase(cls, staircase: Staircase, name: str, shape: Shape) -> Program:
        """State total positivity on its support, with minors that skip the empty lines."""
        index, cells = staircase.rows[:, None] * shape[1] + staircase.columns, staircase.cells
        i, j = minors_of(cells).nonzero()
        corners = np.column_stack(
            [index[i + down, j + across] for down, across in np.ndindex(2, 2)]
        )
        live = np.zeros(shape[0] * shape[1], bool)
        live[index[cells]] = True
        matrix, count = repeat_row([1, -1, -1, 1], corners, live.size), len(corners)
        vectors = np.zeros(count), np.zeros(count, bool), np.zeros(count, int), np.arange(count)
        return cls(matrix, *vectors, live, (name,), shape)

    def select(self, rows: Mask) -> Program:
        """Keep some of the rows."""
        if rows.all():
            return self
        vectors = self.bound[rows], self.equality[rows], self.source[rows], self.index[rows]
        return Program(self.matrix[rows], *vectors, self.live, self.names, self.shape)

    def on_support(self, live: Mask, rows: Mask) -> Program:
        """Keep the live cells and the rows that still bind once the others vanish."""
        kept = replace(self.select(rows), live=live)
        if (impossible := kept.bound == np.inf).any():
            raise kept.conflict(impossible, "gives the data no probability")
        return kept

    def finite(self) -> Program:
        """Return these rows if they can be met on the full grid, where no cell vanishes."""
        if (self.bound == np.inf).any():
            raise InputError("CVXPY cannot hold log p = -inf; use a small positive bound, not 0")
        return self

    @property
    def used(self) -> Mask:
        """The cells that are live or touched by a row."""
        used = self.live.copy()
        used[self.matrix.indices] = True
        return used

    @property
    def levels(self) -> Floats:
        """How each row changes when 1 is added to every cell."""
        sums = self.matrix @ np.ones(self.live.size)
        return np.where(abs(sums) < 1e-12, 0, sums)

    def slack(self, theta: Floats) -> Floats:
        """Return each row's distance inside its bound."""
        return np.asarray(self.matrix @ theta.ravel() - self.bound)

    def violation(self, slack: Floats) -> float:
        """Return the most by which a row is broken."""
        return float(np.where(self.equality, abs(slack), -slack).max(initial=0))

    def conflict(
        self, multipliers: Floats | Mask, verdict: str = "has no solution"
    ) -> InfeasibleError:
        """Name the constraints and cells that carry a proof of infeasibility."""
        weight = np.true_divide(abs(multipliers), abs(multipliers).max())
        names = dict.fromkeys(self.names[index] for index in self.source[weight > 1e-4])
        blame = abs(self.matrix).T @ weight
        worst = np.argsort(-blame, kind="stable")[: min(6, np.sum(blame > 1e-2 * blame.max()))]
        cells = ", ".join(str(divmod(int(cell), self.shape[1])) for cell in np.sort(worst))
        where = f"; the conflict is strongest at cells {cells}" if cells else ""
        return InfeasibleError(f"{' with '.join(names)} {verdict}{where}")


def _rows(constraint: Constraint, shape: Shape) -> Linear:
    rows = constraint.rows(shape)
    if not isinstance(rows, Linear):
        kind = type(rows).__name__
        raise InputError(f"{name_of(constraint)}.rows must return a Linear, not a {kind}")
    return rows.rows(shape)

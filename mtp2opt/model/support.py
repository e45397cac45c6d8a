"""Exact zeros under any linear constraints.

A cell vanishes when some direction lowers it, keeps the observed cells, raises none and breaks
no row: the loss falls for ever that way. Rows that such a direction loosens stop binding.
"""

import numpy as np
from scipy import sparse

from mtp2opt.arrays import Floats, Mask
from mtp2opt.errors import NotConvergedError
from mtp2opt.model.program import Program


def reduce_to_support(program: Program, positive: Mask) -> Program:
    """Drop the cells that vanish and the rows that they free, given cells known to be positive."""
    binding = np.ones(len(program.bound), bool)
    if positive.all():
        return program.on_support(positive, binding)
    live = _spread(program, positive)
    if not live.all():
        columns = program.matrix[:, ~live]
        touched = np.diff(columns.indptr) > 0
        vanishing, freed = _recede(columns[touched], program.equality[touched])
        live[~live], binding[touched] = ~vanishing, ~freed
    return program.on_support(live, binding)


def complete(program: Program, log_pmf: Floats) -> Floats:
    """Give the vanished cells of an answer the finite values that best satisfy the rows."""
    theta = np.where(program.live, log_pmf.ravel(), 0)
    free = program.used & ~program.live
    if free.any() and np.isfinite(theta).all():
        columns, slack = program.matrix[:, free], program.slack(theta)
        touched = np.diff(columns.indptr) > 0
        both = touched & program.equality
        rows = sparse.vstack([columns[touched], -columns[both]])
        theta[free] = _linear_program(
            np.r_[np.zeros(free.sum()), 1],
            A_ub=-sparse.hstack([rows, np.ones((rows.shape[0], 1))]),
            b_ub=np.r_[slack[touched], -slack[both]],
            bounds=[(None, None)] * int(free.sum()) + [(0, None)],
        )[:-1]
    return np.where(program.used, theta, log_pmf.ravel()).reshape(program.shape)


def _spread(program: Program, positive: Mask) -> Mask:
    """Find cells that cannot vanish without an LP: a row whose minus cells stay holds the rest."""
    rows = sparse.vstack([program.matrix, -program.matrix[program.equality]], format="csr")
    minus, plus = (rows < 0).astype(float), (rows > 0).T.astype(float)
    live, before = positive.copy(), 0
    while before < (before := int(live.sum())) < live.size:
        live |= plus @ (minus @ ~live == 0) > 0
    return live


def _recede(rows: sparse.csr_array, equality: Mask) -> tuple[Mask, Mask]:
    """Find one direction that lowers as many cells, and loosens as many rows, as any."""
    cells, loose = rows.shape[1], rows[~equality]
    gains, fixed = cells + loose.shape[0], rows[equality]
    # The direction is -(u + v) with u in [0, 1] counted and v >= 0 not, so cells need no rows.
    solution = _linear_program(
        np.r_[-np.ones(gains), np.zeros(cells)],
        A_ub=sparse.hstack([loose, sparse.eye_array(loose.shape[0]), loose]),
        b_ub=np.zeros(loose.shape[0]),
        A_eq=sparse.hstack([fixed, sparse.csr_array((fixed.shape[0], loose.shape[0])), fixed]),
        b_eq=np.zeros(fixed.shape[0]),
        bounds=[(0, 1)] * gains + [(0, None)] * cells,
    )
    freed = np.zeros(len(equality), bool)
    freed[~equality] = solution[cells:gains] > 0.5
    return solution[:cells] > 0.5, freed


def _linear_program(cost: Floats, **constraints: object) -> Floats:
    from scipy.optimize import linprog

    result = linprog(cost, **constraints)
    if not result.success:
        raise NotConvergedError(f"could not settle which cells vanish: {result.message}")
    return np.asarray(result.x)

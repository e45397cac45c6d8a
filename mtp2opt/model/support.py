"""Exact zeros under any linear constraints.

A cell vanishes when some direction lowers it, keeps the observed cells, raises none and breaks
no row: the loss falls for ever that way. Rows that such a direction loosens stop binding.
"""

import numpy as np
from scipy import sparse

from mtp2opt.arrays import Floats, Mask
from mtp2opt.errors import NotConvergedError
from mtp2opt.model.program import Program

Ends = tuple[Floats | float, Floats | float]


def reduce_to_support(program: Program, positive: Mask) -> Program:
    """Drop the cells that vanish and the rows that they free, given cells known to be positive."""
    binding = np.ones(len(program.bound), bool)
    if positive.all():
        return program.on_support(positive, binding)
    live = _spread(program, positive)
    undecided = ~live
    if undecided.any():
        peeled, freed = _peel(program.matrix[:, undecided], program.equality)
        undecided[~live], binding = ~peeled, ~freed
    if undecided.any():
        columns = program.matrix[:, undecided]
        touched = binding & (np.diff(columns.indptr) > 0)
        vanishing, freed = _recede(columns[touched], program.equality[touched])
        live[undecided], binding[touched] = ~vanishing, ~freed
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
        # Minimise the largest violation, which is the last variable.
        violation = np.r_[np.zeros(free.sum()), 1]
        rows = sparse.hstack([rows, np.ones((rows.shape[0], 1))])
        limits = np.r_[-slack[touched], slack[both]], np.inf
        ends = np.where(violation, 0, -np.inf), np.inf
        theta[free] = _linear_program(violation, rows, limits, ends)[:-1]
    return np.where(program.used, theta, log_pmf.ravel()).reshape(program.shape)


def _spread(program: Program, positive: Mask) -> Mask:
    """Find cells that cannot vanish without an LP: a row whose minus cells stay holds the rest."""
    rows = sparse.vstack([program.matrix, -program.matrix[program.equality]], format="csr")
    minus, plus = (rows < 0).astype(float), (rows > 0).T.astype(float)
    live, before = positive.copy(), 0
    while before < (before := int(live.sum())) < live.size:
        live |= plus @ (minus @ ~live == 0) > 0
    return live


def _peel(rows: sparse.csr_array, equality: Mask) -> tuple[Mask, Mask]:
    """Find cells that vanish without an LP: lowering them only loosens the rows still binding."""
    touches = abs(rows)
    resists = ((rows > 0) + touches * equality[:, None]).T.tocsr()
    freed, before = np.zeros(len(equality), bool), -1
    while before < (before := int(freed.sum())):
        peeled = resists @ ~freed == 0
        freed = touches @ peeled > 0
    return peeled, freed


def _recede(rows: sparse.csr_array, equality: Mask) -> tuple[Mask, Mask]:
    """Find one direction that lowers as many cells, and loosens as many rows, as any.

    The direction is -(u + v), and a row gains t. Each u and t is in [0, 1] and counts; v >= 0.
    """
    count, cells = rows.shape
    solution = _linear_program(
        np.r_[-np.ones(cells + count), np.zeros(cells)],
        sparse.hstack([rows, sparse.eye_array(count), rows]),
        (np.where(equality, 0, -np.inf), 0),
        (0, np.r_[np.ones(cells), ~equality, np.full(cells, np.inf)]),
    )
    return solution[:cells] > 0.5, solution[cells:-cells] > 0.5


def _linear_program(cost: Floats, matrix: sparse.csr_array, limits: Ends, ends: Ends) -> Floats:
    """Minimise ``cost @ x``, with ``matrix @ x`` within `limits` and x within `ends`."""
    from scipy.optimize import milp  # the same HiGHS as linprog, with less to set up

    result = milp(cost, constraints=(matrix, *limits), bounds=ends)
    if not result.success:
        raise NotConvergedError(f"could not settle which cells vanish: {result.message}")
    return np.asarray(result.x)

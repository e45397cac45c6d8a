"""Proofs that constraints have no solution."""

import numpy as np
from scipy.special import xlogy

from mtp2opt.arrays import Floats, Mask
from mtp2opt.model.problem import Problem
from mtp2opt.model.program import Program

# Where no bound is declared, a proof covers every theta up to this size. Probabilities
# underflow from a log of -745 on.
_REACH = 1e6


def check_cell_bounds(problem: Problem) -> None:
    """Raise `InfeasibleError` if the bounds on single cells conflict by themselves."""
    program = problem.full_program
    single, low, high = cell_bounds(program)
    if (crossed := low > high + 1e-12).any():
        raise program.conflict(single * (abs(program.matrix) @ crossed))
    if problem.caps_mass:
        least, most = (np.exp(np.minimum(end, 1)).sum() for end in (low, high))
        if least > 1 + 1e-12:
            blame = single & (program.equality | (program.levels > 0))
            raise program.conflict(blame, f"needs a total mass of at least {least:.6g}")
        if least >= 1 and np.isneginf(low[problem.loss.weights.ravel() > 0]).any():
            raise program.conflict(single, "leaves no mass for some observed cells")
        if most < 1 - 1e-12:
            blame = single & (program.equality | (program.levels < 0))
            raise program.conflict(blame, f"allows a total mass of at most {most:.6g}")


def cell_bounds(program: Program) -> tuple[Mask, Floats, Floats]:
    """Find the rows on a single cell, and the least and greatest theta that they allow."""
    single = np.diff(program.matrix.indptr) == 1
    entries = program.matrix.indptr[:-1][single]
    cells, signs = program.matrix.indices[entries], program.matrix.data[entries]
    ends, fixed = program.bound[single] * signs, program.equality[single]
    low, high = np.full(program.live.size, -np.inf), np.full(program.live.size, np.inf)
    below, above = fixed | (signs > 0), fixed | (signs < 0)
    np.maximum.at(low, cells[below], ends[below])
    np.minimum.at(high, cells[above], ends[above])
    return single, low, high


class Farkas:
    """Tests whether multipliers prove a problem infeasible.

    A feasible theta has ``<A'z, theta> >= <b, z>`` for all z >= 0, so z is a proof if no theta
    within the bounds on single cells, or no pmf, gets that far.
    """

    def __init__(self, problem: Problem) -> None:
        self.program, self.caps_mass = problem.program, problem.caps_mass
        self.single, low, high = cell_bounds(self.program)
        self.low, self.high = np.maximum(low, -_REACH), np.minimum(high, _REACH)
        self.transposed = self.program.matrix.T

    def check(self, multipliers: Floats) -> None:
        """Raise `InfeasibleError` if these multipliers are a proof."""
        program = self.program
        z = np.where(program.equality, multipliers, np.maximum(multipliers, 0))
        margin = 1e-11 * abs(z).sum()
        general = np.where(self.single, 0, z)
        push = self.transposed @ general
        if push @ np.where(push > 0, self.high, self.low) < program.bound @ general - margin:
            raise program.conflict(z)
        if self.caps_mass:
            push = self.transposed @ z
            up = np.where(program.live, np.maximum(push, 0), 0)
            reach = xlogy(up, up / (up.sum() or 1)).sum() + _REACH * abs(push - up).sum()
            if reach < program.bound @ z - margin:
                raise program.conflict(z, "needs a total mass above 1")

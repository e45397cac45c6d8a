"""Algorithms 2 and 3 of Hütter, Mao, Rigollet and Robeva: Dykstra, one minor at a time."""

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.model.certificate import judge
from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.interior import FeasibilityWatch
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import SparseRows
from mtp2opt.solvers.sweeps import plain_sweeps

# Appendix C.1: the relative change that stops each algorithm, and its limit.
_SWEEP_CHANGE, _MAX_SWEEPS = 1e-6, 400_000
_STEP_CHANGE, _MAX_STEPS = 1e-5, 100
_CHUNK = 20_000_000  # entries visited between looks at the clock


def solve(problem: Problem, options: Options) -> Solution:
    """Solve under total positivity and an estimator's bounds. An iteration is one sweep.

    With ``stop="paper"`` this is the method as printed. To reach the certificate instead, it
    works on the support, keeps its multipliers between steps, and projects ever more exactly.
    """
    printed, loss = options.stop == "paper", problem.loss
    program = problem.full_program if printed else problem.program
    order = np.argsort(-program.source, kind="stable")  # the bounds come first
    rows = SparseRows(program.matrix[order], program.bound[order], program.equality[order])
    watch, chunk = FeasibilityWatch(problem, options), 1 + _CHUNK // (1 + rows.matrix.nnz)
    theta = (loss.target if isinstance(loss, Squares) else loss.weights).ravel().copy()
    dual, change, sweeps = np.zeros(len(order)), 1.0, 0

    def solution(status: str) -> Solution:
        table = np.where(program.used, theta, -np.inf).reshape(problem.shape)
        multipliers = None if printed else dual[np.argsort(order)]
        return Solution(table, multipliers, iterations=sweeps, status=status)

    for _ in range(_MAX_STEPS if printed else 10 * _MAX_STEPS):
        gradient, curvature = loss.derivatives(theta, program.live)
        if printed:
            dual[:] = 0
        else:
            curvature = curvature + np.where(program.live, 1e-7, 1e-2) / theta.size
        with np.errstate(all="ignore"):  # as printed, it can underflow on a sparse table
            inverse = 1 / curvature
            rows.measure(inverse)
            target = theta + inverse * (rows.matrix.T @ dual - gradient)
        tol = _SWEEP_CHANGE if printed else max(1e-4 * min(change, 1) ** 2, 1e-16)
        budget = sweeps + (_MAX_SWEEPS if printed else max(1000, sweeps // 4))
        converged, limit = False, None
        while not (converged or limit or sweeps >= budget):
            most = min(chunk, budget - sweeps, (options.max_iter or np.inf) - sweeps)
            done, converged = plain_sweeps(target, dual, inverse, *rows.arrays, int(most), tol)
            sweeps += done
            watch.look(sweeps)
            limit = options.exhausted(sweeps, _MAX_SWEEPS * (_MAX_STEPS if printed else 10))
        if not target.max() < 700:
            return solution("diverged")
        change, theta = _relative_change(theta, target), target
        if change < _STEP_CHANGE if printed else _passes(problem, solution(""), options):
            return solution("optimal")
        if limit:
            return solution(limit)
    return solution("iteration limit")


def _relative_change(old: Floats, new: Floats) -> float:
    return float(np.linalg.norm(new - old) / max(np.linalg.norm(new), 1e-300))


def _passes(problem: Problem, solution: Solution, options: Options) -> bool:
    return judge(problem, solution, options.tol / 4).ok

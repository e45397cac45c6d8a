"""Algorithms 2 and 3 of Hütter, Mao, Rigollet and Robeva: Dykstra, one minor at a time."""

import numpy as np

from mtp2opt.model.losses import Squares
from mtp2opt.model.problem import Problem, Solution
from mtp2opt.solvers.dykstra_general import Split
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

    With ``stop="paper"`` this is the method as printed. To reach the certificate instead, the same
    start and sweeps run in the safeguarded Newton loop of ``dykstra``, on the support.
    """
    if options.stop == "paper":
        return _as_printed(problem, options)
    return Split(problem, cellwise=True).solve(options)


@np.errstate(all="ignore")  # on a sparse table it can underflow, as the paper reports
def _as_printed(problem: Problem, options: Options) -> Solution:
    loss, program = problem.loss, problem.full_program
    order = np.argsort(-program.source, kind="stable")  # the bounds come first
    rows = SparseRows(program.matrix[order], program.bound[order], program.equality[order])
    watch, chunk = FeasibilityWatch(problem, options), 1 + _CHUNK // (1 + rows.matrix.nnz)
    theta = (loss.target if isinstance(loss, Squares) else loss.weights).ravel()
    sweeps, most, status = 0, options.max_iter or _MAX_SWEEPS * _MAX_STEPS, None
    for _ in range(_MAX_STEPS):
        gradient, curvature = loss.derivatives(theta, program.live)
        new, dual, inverse = theta - gradient / curvature, np.zeros(len(order)), 1 / curvature
        rows.measure(inverse)
        end, settled = min(sweeps + _MAX_SWEEPS, most), False
        while not (settled or status or sweeps >= end):
            budget = min(chunk, end - sweeps)
            done, settled = plain_sweeps(new, dual, inverse, *rows.arrays, budget, _SWEEP_CHANGE)
            sweeps += done
            watch.look(sweeps)
            status = options.exhausted(sweeps, most)
        if not np.isfinite(np.exp(new).sum() + new.sum()):
            status = "diverged"
            break
        change, theta = np.linalg.norm(new - theta), new
        if status := status or (
            "optimal" if change <= _STEP_CHANGE * np.linalg.norm(new) else None
        ):
            break
    table = theta.reshape(problem.shape).copy()
    return Solution(table, iterations=sweeps, status=status or "iteration limit")

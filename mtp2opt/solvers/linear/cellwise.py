"""Algorithms 2 and 3 of Hütter, Mao, Rigollet and Robeva: Dykstra, one minor at a time."""

import numpy as np

from mtp2opt.forms.linear.form import LinearForm
from mtp2opt.model.solution import Solution, Status
from mtp2opt.solvers.linear import dykstra
from mtp2opt.solvers.linear.feasibility import FeasibilityWatch
from mtp2opt.solvers.options import Candidates, Options
from mtp2opt.solvers.projections.projector import SparseRows
from mtp2opt.solvers.projections.sweeps import plain_sweeps

# Appendix C.1: the relative change that stops each algorithm, and its limit.
_SWEEP_CHANGE, _MAX_SWEEPS = 1e-6, 400_000
_STEP_CHANGE, _MAX_STEPS = 1e-5, 100
_CHUNK = 20_000_000  # entries visited between looks at the clock


def solve(form: LinearForm, options: Options) -> Candidates:
    """Solve under total positivity and an estimator's bounds. An iteration is one sweep.

    With ``stop="paper"`` this is the method as printed. To reach the certificate instead, the same
    start and sweeps run in the safeguarded Newton loop of ``dykstra``, on the support.
    """
    if options.stop == "paper":
        yield _as_printed(form, options)
    else:
        yield from dykstra.solve(form, options, cellwise=True)


@np.errstate(all="ignore")  # on a sparse table it can underflow, as the paper reports
def _as_printed(form: LinearForm, options: Options) -> Solution:
    loss, program = form.loss, form.rows.program
    order = np.argsort(-program.source, kind="stable")  # the bounds come first
    rows = SparseRows(program.matrix[order], program.bound[order], program.equality[order])
    watch, chunk = FeasibilityWatch(form, options), 1 + _CHUNK // (1 + rows.matrix.nnz)
    theta = loss.linear  # the paper starts from the frequencies, not their logarithms
    sweeps, most, status = 0, options.max_iter or _MAX_SWEEPS * _MAX_STEPS, None
    for _ in range(_MAX_STEPS):
        slope, curvature = loss.derivatives(theta, program.live)
        new, inverse = theta - (slope - loss.linear) / curvature, 1 / curvature
        dual = np.zeros(len(order))
        rows.measure(inverse)
        end, settled = min(sweeps + _MAX_SWEEPS, most), False
        while not (settled or status or sweeps >= end):
            budget = min(chunk, end - sweeps)
            done, settled = plain_sweeps(new, dual, inverse, *rows.arrays, budget, _SWEEP_CHANGE)
            sweeps += done
            watch.look(sweeps)
            status = options.exhausted(sweeps, most)
        if not np.isfinite(np.exp(new).sum() + new.sum()):
            status = Status.DIVERGED
            break
        change, theta = np.linalg.norm(new - theta), new
        if options.callback:
            options.callback(Solution(theta.reshape(form.shape).copy(), iterations=sweeps))
        if not status and (loss.is_quadratic or change <= _STEP_CHANGE * np.linalg.norm(new)):
            status = Status.OPTIMAL
        if status:
            break
    table = theta.reshape(form.shape).copy()
    return Solution(table, iterations=sweeps, status=status or Status.ITERATION_LIMIT)

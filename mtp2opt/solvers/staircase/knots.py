"""Proximal Newton on a working set of knots, the minors that are strictly positive.

Log p is a row effect, a column effect, and a non-negative step at each knot. Between the lines
that hold a knot or a corner of the support, p is proportional to independence. So each Newton
step works on a small table of merged lines, and only the search for new knots sees every cell.
"""

from __future__ import annotations

from collections.abc import Iterator
from time import perf_counter

import numpy as np
from scipy.linalg import blas, lapack

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.forms.staircase.form import StaircaseForm
from mtp2opt.forms.staircase.support import Staircase, minors_of
from mtp2opt.model.solution import Solution, Status
from mtp2opt.solvers.options import Candidates, Options
from mtp2opt.solvers.serial import serial_blas
from mtp2opt.solvers.staircase import merged

_MAX_STEPS, _EXACTING_STEPS = 500, 30
_MAX_KNOTS = 6000  # the dense Hessian then takes about 1 GB
_LEAST_ODDS = 1e-7  # in a warm start, smaller log odds are rounding


def solve(form: StaircaseForm, options: Options, *, max_knots: int = _MAX_KNOTS) -> Candidates:
    """Solve under total positivity alone. An iteration is one Newton step."""
    staircase, max_knots = form.staircase, min(max_knots, _MAX_KNOTS)
    data, fits, single_lines = staircase.frequencies, [], []
    start = staircase.restrict(options.start.theta) if options.start else None
    for block in staircase.blocks():
        if min((table := data[block]).shape) == 1:
            single_lines.append(block)
            continue
        part = staircase if table.size == data.size else Staircase.of(table)
        fits.append((block, fit := _WorkingSet(part)))
        if start is not None:
            fit.start_from(start[block], part.cells, max_knots)

    def iterate(status: Status = Status.OPTIMAL) -> Solution:
        theta = np.full(data.shape, -np.inf)
        for block in single_lines:
            theta[block] = np.log(data[block])
        for block, fit in fits:
            fit.write(theta[block])
        steps = sum(fit.steps for _, fit in fits)
        return Solution(staircase.expand(theta), iterations=steps, status=status)

    # The slopes are absolute, so light cells may need a second round that takes them to rounding.
    for tol, steps in (options.tol, _MAX_STEPS), (options.tol / 1000, _EXACTING_STEPS):
        status = Status.OPTIMAL
        with serial_blas():
            for _, fit in fits:
                for verdict in fit.run(tol, options, max_knots, fit.steps + steps):
                    if verdict is None and options.callback:
                        options.callback(iterate())
                    elif verdict and verdict is not Status.OPTIMAL:
                        status = verdict
        yield iterate(status)
        if status is not Status.OPTIMAL:
            return


class _WorkingSet:
    """The iterate on one connected block, scaled to mass 1.

    A knot (k, l) adds `odds` to the cells from row k and column l on. Merged row I holds the rows
    from ``row_cuts[I]`` up to ``row_cuts[I + 1]``; `ratio` is the log of p over independence.
    """

    def __init__(self, part: Staircase) -> None:
        self.first, self.last, self.steps = part.first, part.last, 0
        self.mass = float(part.row_mass.sum())
        self.row_mass, self.column_mass = part.row_mass / self.mass, part.column_mass / self.mass
        self.observed = merged.south_east_sums(part.frequencies, 1 / self.mass)
        self.corners = merged.corner_cuts(part.first, part.last)
        self.row_cuts, self.column_cuts = (np.flatnonzero(cuts) for cuts in self.corners)
        self.knots, self.odds = np.zeros((0, 2), np.int64), np.zeros(0)
        tops, lefts = self.row_cuts[:-1, None], self.column_cuts[:-1]
        self.ratio = np.where((part.first[tops] <= lefts) & (lefts < part.last[tops]), 0, -np.inf)

    def start_from(self, theta: Floats, cells: Mask, max_knots: int) -> None:
        """Take the knots of an earlier answer, if it has few and is a fit on this support."""
        if not np.isfinite(theta[cells]).all():
            return
        theta = np.where(cells, theta, 0)
        odds = np.diff(np.diff(theta, axis=0), axis=1) * minors_of(cells)
        is_knot = odds > _LEAST_ODDS
        if np.count_nonzero(is_knot) > max_knots or -odds[odds < 0].sum() > 1:
            return
        theta[1:, 1:] -= (odds * ~is_knot).cumsum(axis=0).cumsum(axis=1)
        ratio = theta - np.log(self.mass * self.row_mass)[:, None] - np.log(self.column_mass)
        self.knots, self.odds = np.ascontiguousarray(np.argwhere(is_knot) + 1), odds[is_knot]
        lines = np.arange(len(ratio) + 1), np.arange(ratio.shape[1] + 1)
        self.row_cuts, self.column_cuts, self.ratio, _ = merged.recut(
            *lines, np.where(cells, ratio, -np.inf), *self.corners, self.knots
        )

    def run(
        self, tol: float, options: Options, max_knots: int, steps: int
    ) -> Iterator[Status | None]:
        """Yield None after each step, and last the reason to stop."""
        while True:
            start = perf_counter()
            verdict = self._step(tol, max_knots) or options.exhausted(self.steps, steps)
            # A step on thousands of knots takes seconds, and the next may take three times more.
            if len(self.knots) > 1000 and 3 * (perf_counter() - start) > options.seconds_left + 1:
                verdict = verdict or Status.TIME_LIMIT
            yield verdict
            if verdict:
                return

    def _step(self, tol: float, max_knots: int) -> Status | None:
        """Add knots and take a Newton step, or return the reason to stop."""
        p, error = self._balance()
        grid = self.row_cuts, self.column_cuts, self.row_mass, self.column_mass
        new, slope, residual = merged.search(
            p, *grid, self.first, self.last, self.observed, self.knots, tol * 1e-5
        )
        if len(new) == 0 and error <= tol * 1e-2 and residual <= tol * 1e-5:
            return Status.OPTIMAL
        new = new[np.argsort(slope)[: max(20, len(self.knots))]]
        if len(self.knots) + len(new) // 2 > max_knots:
            return Status.TOO_MANY_KNOTS
        self.knots, self.odds = np.r_[self.knots, new], np.r_[self.odds, np.zeros(len(new))]
        self.row_cuts, self.column_cuts, self.ratio, places = merged.recut(
            self.row_cuts, self.column_cuts, self.ratio, *self.corners, self.knots
        )
        self.steps += 1
        try:
            self._descend(places)
        except np.linalg.LinAlgError:
            return Status.STALLED
        kept = self.odds > 0
        self.knots, self.odds = self.knots[kept], self.odds[kept]
        return None

    def write(self, theta: Floats) -> None:
        """Fill in log p on the whole block."""
        levels = np.log(self.row_mass * self.mass), np.log(self.column_mass)
        merged.unmerge(self.ratio, self.row_cuts, self.column_cuts, *levels, theta)

    def _margins(self) -> tuple[Floats, Floats]:
        return (
            np.add.reduceat(self.row_mass, self.row_cuts[:-1]),
            np.add.reduceat(self.column_mass, self.column_cuts[:-1]),
        )

    def _balance(self) -> tuple[Floats, float]:
        """Match the margins once, which makes lines with no knot between them equal in `ratio`."""
        p = np.exp(self.ratio)
        return p, merged.balance(p, self.ratio, *self._margins())

    def _descend(self, places: Ints) -> None:
        rows, columns = self._margins()
        p = np.exp(self.ratio) * rows[:, None] * columns
        observed = self.observed[self.knots[:, 0], self.knots[:, 1]]
        if len(rows) >= len(columns):
            down, across, odds = _newton_step(p, rows, columns, places, observed, self.odds)
        else:
            flipped = (
                np.ascontiguousarray(p.T),
                columns,
                rows,
                np.ascontiguousarray(places[:, ::-1]),
            )
            across, down, odds = _newton_step(*flipped, observed, self.odds)
        change = odds - self.odds
        gain = float(down @ rows + across @ columns + change @ observed)
        length = merged.line_search(p, self.ratio, down, across, places, change, gain)
        self.odds = odds if length == 1 else self.odds + length * change


def _newton_step(
    p: Floats, rows: Floats, columns: Floats, places: Ints, observed: Floats, odds: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the step in the row and column effects, and the new odds.

    The row effects have a diagonal Hessian and are eliminated first, then the column effects, one
    of which is redundant. What is left is a quadratic in the odds. The gradient rides along as the
    last variable, so that each elimination is one matrix product.
    """
    hessian, coupling, root = merged.second_derivatives(p, rows, columns, places, observed)
    n = len(columns)
    hessian = blas.dsyrk(-1, coupling.T, 1, hessian.T, lower=1, overwrite_c=1)
    hessian[(columns.argmax(),) * 2] += 1
    factor = _cholesky(hessian[:n, :n])
    reduced = blas.dtrsm(1, factor, hessian[n:, :n], side=1, lower=1, trans_a=1)
    schur = blas.dsyrk(-1, reduced, 1, hessian[n:, n:], lower=1)
    del hessian  # the largest array of the fit
    step = np.ones(len(schur))
    if len(odds):
        curvature = schur[:-1, :-1]
        linear = schur[-1, :-1] - blas.dsymv(1, curvature, odds, lower=1)
        new_odds = _nonnegative_minimum(curvature, linear)
        step[:-1], odds = new_odds - odds, new_odds
    across = -blas.dtrsv(factor, step @ reduced, lower=1, trans=1)
    return -(coupling[:, :n] @ across + coupling[:, n:] @ step) / root, across, odds


def _nonnegative_minimum(hessian: Floats, linear: Floats) -> Floats:
    """Minimise ``x'Hx / 2 + linear'x`` over x >= 0, given the lower triangle of H.

    Block principal pivoting, on the side of the variables held at 0: they are few, and one
    factor of H serves for all pivots.
    """
    factor, size = _cholesky(hessian), len(linear)
    free_minimum = -lapack.dpotrs(factor, linear, lower=1)[0]
    held = free_minimum < 0
    inverse, known = np.empty((size, size)), np.zeros(size, bool)
    fewest, patience = size + 1, 3
    for _ in range(100 + size):
        at = held.nonzero()[0]
        if len(at) == 0:
            x, wrong = free_minimum, free_minimum < 0
        else:
            if len(missing := at[~known[at]]):
                units = np.zeros((size, len(missing)), order="F")
                units[missing, np.arange(len(missing))] = 1
                inverse[missing] = lapack.dpotrs(factor, units, lower=1, overwrite_b=1)[0].T
                known[missing] = True
            lines = inverse[at]
            duals = -lapack.dpotrs(_cholesky(lines[:, at]), free_minimum[at], lower=1)[0]
            x = free_minimum + duals @ lines
            x[at] = 0
            wrong = x < 0
            wrong[at] = duals < -1e-16
        count = int(np.count_nonzero(wrong))
        if count == 0:
            break
        fewest, patience = (count, 3) if count < fewest else (fewest, patience - 1)
        if patience < 0:  # one pivot at a time cannot cycle
            wrong[: wrong.nonzero()[0][-1]] = False
        held ^= wrong
    return np.asarray(np.maximum(x, 0))


def _cholesky(matrix: Floats) -> Floats:
    """Factor from the lower triangle, with the least ridge that rounding has made necessary."""
    factor, failed = lapack.dpotrf(matrix, lower=1, clean=0)
    for ridge in 1e-14, 1e-11, 1e-8:
        if failed:
            ridged = matrix + ridge * max(1, matrix.diagonal().max()) * np.eye(len(matrix))
            factor, failed = lapack.dpotrf(ridged, lower=1, clean=0)
    if failed:
        raise np.linalg.LinAlgError
    return np.asarray(factor)

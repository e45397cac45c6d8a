"""The judge under total positivity alone, in one pass over the table.

With P the frequencies, the multiplier G of a minor is the sum of p - P north-west of it. So the
optimality conditions need only the data and the answer. To bound the error, the answer is then
shown to be the exact optimum of a nearby problem; docs/certificate.md has the argument.
"""

from functools import partial

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.forms.staircase.support import Staircase
from mtp2opt.jit import kernel
from mtp2opt.model.certificate import PROMISED_SPAN, ROUNDING, Certificate, Location, on_cells

_NAMES = "outside support", "margins", "primal", "dual", "gap", "drift", "local"
_OUTSIDE, _MARGINS, _PRIMAL, _DUAL, _GAP, _DRIFT, _LOCAL = range(7)
_ABSENT, _NO_MAPS = np.zeros((0, 0)), np.zeros((0, 0, 0))


def judge_positivity(
    staircase: Staircase,
    name: str,
    log_pmf: Floats,
    multipliers: Floats | None,
    tail: Floats | None,
    tol: float,
) -> Certificate:
    """Judge an answer. The multipliers, if any, are a table that takes G's place as the witness."""
    witness = _ABSENT if multipliers is None else multipliers, _ABSENT if tail is None else tail
    found = _measure(staircase, log_pmf, witness, _NO_MAPS)
    if not found[_OUTSIDE] < np.inf:
        live = staircase.expand(np.where(staircase.cells, 0, -np.inf)) == 0
        wrong = ~(np.exp(log_pmf) < np.inf) | (live & (log_pmf == -np.inf))
        return on_cells({"finite": (np.inf, 1.0 * wrong)}, tol)
    locate = partial(_locate, staircase, name, log_pmf, witness)
    return Certificate(dict(zip(_NAMES, found, strict=True)), tol, dict.fromkeys(_NAMES, locate))


def _measure(
    staircase: Staircase, log_pmf: Floats, witness: tuple[Floats, Floats], maps: Floats
) -> tuple[float, ...]:
    pmf = np.exp(log_pmf)
    tables = staircase.restrict(log_pmf), staircase.restrict(pmf), staircase.frequencies
    outline = staircase.first, staircase.last, staircase.lightest, staircase.heaviest
    found = _residuals(*(tables + outline + witness + (maps,)))
    if staircase.whole:
        return found
    return found[_OUTSIDE] + abs(float(pmf.sum() - tables[1].sum())), *found[1:]


def _locate(
    staircase: Staircase, name: str, log_pmf: Floats, witness: tuple[Floats, Floats]
) -> dict[str, Location]:
    kept, maps = np.zeros((len(_NAMES), *staircase.frequencies.shape)), {}
    _measure(staircase, log_pmf, witness, kept)
    for index, condition in enumerate(_NAMES):
        table = np.exp(log_pmf) if index == _OUTSIDE else np.zeros(log_pmf.shape)
        columns, amounts = staircase.columns, kept[index]
        if index in (_PRIMAL, _DUAL, _GAP):  # in the user's order, either column may come first
            columns, amounts = np.minimum(columns[:-1], columns[1:]), amounts[:, :-1]
        table[np.ix_(staircase.rows, columns)] = amounts
        maps[condition] = Location(table, name)
    return maps


@kernel
def _residuals(
    theta: Floats,
    p: Floats,
    data: Floats,
    first: Ints,
    last: Ints,
    lightest: float,
    heaviest: float,
    multipliers: Floats,
    tail: Floats,
    maps: Floats,
) -> tuple[float, float, float, float, float, float, float]:
    m, n = data.shape
    has_witness, has_tail, has_maps = multipliers.size > 0, tail.size > 0, maps.size > 0
    excused = 8 * ROUNDING if heaviest > PROMISED_SPAN * lightest else 0.0
    outside = margins = primal = dual = gap = drift = 0.0
    largest_share = total_share = divergence = 0.0
    least_fitted = 1.0
    cumulative, column_excess, column_mass = np.zeros(n), np.zeros(n), np.zeros(n)
    # `repair` is a row of the change in theta that makes every tight or broken minor exactly 0.
    # `z` holds the multipliers above and below a row, each as a head that adds up with no
    # rounding, and the rest.
    repair, z, row_errors = np.zeros(n), np.zeros((2, n + 1, 2)), np.zeros(m)
    for i in range(m):
        excess = mass = 0.0
        for j in range(n):
            if not first[i] <= j < last[i]:
                outside += p[i, j]
                if has_maps:
                    maps[_OUTSIDE, i, j] = p[i, j]
            elif not abs(theta[i, j]) + p[i, j] < np.inf:
                outside = np.inf
            excess += p[i, j] - data[i, j]
            mass += data[i, j]
            column_excess[j] += p[i, j] - data[i, j]
            column_mass[j] += data[i, j]
            cumulative[j] += excess
        row_errors[i] = abs(excess) / mass
        margins = max(margins, row_errors[i])

        above, below, removed = z[i % 2], z[1 - i % 2], 0.0
        for j in range(first[max(i - 2, 0)], last[i] + 1):
            below[j, 0] = below[j, 1] = 0.0
        for j in range(np.uint64(first[min(i + 1, m - 1)]), np.uint64((last[i] - 1) * (i + 1 < m))):
            k = j + np.uint64(1)
            odds = (theta[i + 1, k] - theta[i + 1, j]) - (theta[i, k] - theta[i, j])
            noise = 4 * ROUNDING * (2 + abs(theta[i, k]) + abs(theta[i + 1, j]))
            product = max(abs(odds) - noise, 0.0) * abs(cumulative[j])
            primal, dual, gap = max(primal, -odds), max(dual, -cumulative[j]), gap + product
            # Either the slack or the multiplier counts as error: whichever is the smaller share.
            value = min(multipliers[i, j] if has_witness else cumulative[j], 1.0)
            corner = min(max(p[i, j], data[i, j]), max(p[i, k], data[i, k]))
            corner = min(corner, max(p[i + 1, j], data[i + 1, j]), max(p[i + 1, k], data[i + 1, k]))
            is_tight = value > 0 and value > odds * max(corner, lightest)
            if is_tight:
                head = (value + 4096.0) - 4096.0
                below[k, 0], below[k, 1] = head, (value - head) + (tail[i, j] if has_tail else 0.0)
            removed += odds if is_tight or odds < 0 else 0.0
            repair[k] += removed
            drift = max(drift, abs(repair[k]))
            if has_maps:
                maps[_PRIMAL, i, j], maps[_DUAL, i, j] = max(-odds, 0.0), max(-cumulative[j], 0.0)
                maps[_GAP, i, j], maps[_DRIFT, i + 1, k] = product, abs(repair[k])

        for j in range(np.uint64(first[i]), np.uint64(last[i])):
            k = j + np.uint64(1)
            head = (below[k, 0] - below[j, 0]) - (above[k, 0] - above[j, 0])
            rest = (below[k, 1] - below[j, 1]) - (above[k, 1] - above[j, 1])
            error = abs((p[i, j] - (data[i, j] + head)) - rest)
            divergence += error * (error / p[i, j] if error < p[i, j] else 2 + 2 * abs(theta[i, j]))
            if excused:
                heads = above[j, 0] + above[k, 0] + below[j, 0] + below[k, 0]
                rests = abs(above[j, 1]) + abs(above[k, 1]) + abs(below[j, 1]) + abs(below[k, 1])
                error -= excused * (heads + rests)
            share = max(error, 0.0) / max(p[i, j], data[i, j], lightest)
            largest_share, total_share = max(largest_share, share), total_share + share
            least_fitted = p[i, j] if p[i, j] < least_fitted and data[i, j] > 0 else least_fitted
            if has_maps:
                maps[_LOCAL, i, j] = share
    for j in range(n):
        column_error = abs(column_excess[j]) / column_mass[j]
        margins = max(margins, column_error)
        for i in range(m * has_maps):
            maps[_MARGINS, i, j] = (row_errors[i] + column_error) / 2
    # A cell inherits at most the errors along a path across the table, or all of the divergence.
    path = min(total_share, (m + n) * largest_share, np.sqrt(divergence / (least_fitted + 1e-300)))
    local = max((2 * path) ** 2, 10 * divergence) if divergence == divergence else np.inf
    return outside, margins, primal, dual, gap, (5 * drift) ** 2, local

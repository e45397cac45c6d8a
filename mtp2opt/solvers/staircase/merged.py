"""Kernels for a table whose lines are merged between cuts, as the knots solver keeps it."""

import numpy as np

from mtp2opt.arrays import Floats, Ints, Mask
from mtp2opt.jit import kernel, summing_kernel


@kernel
def south_east_sums(table: Floats, scale: float) -> Floats:
    """Sum the cells at or after each one in both directions, with a border of zeros."""
    m, n = table.shape
    sums = np.zeros((m + 1, n + 1))
    for i in range(m - 1, -1, -1):
        east = 0.0
        for j in range(n - 1, -1, -1):
            east += table[i, j]
            sums[i, j] = sums[i + 1, j] + east * scale
    return sums


@kernel
def corner_cuts(first: Ints, last: Ints) -> tuple[Mask, Mask]:
    """Mark the cuts that make a staircase a union of merged cells."""
    rows, columns = np.zeros(len(first) + 1, np.bool_), np.zeros(last[-1] + 1, np.bool_)
    for i in range(len(first)):
        rows[i] = i == 0 or first[i] != first[i - 1] or last[i] != last[i - 1]
        columns[first[i]] = columns[last[i]] = True
    rows[-1] = True
    return rows, columns


@kernel
def recut(
    row_cuts: Ints, column_cuts: Ints, ratio: Floats, rows: Mask, columns: Mask, knots: Ints
) -> tuple[Ints, Ints, Floats, Ints]:
    """Cut at the corners and the knots only; return the cuts, ratio, and the knots' places."""
    places = np.empty_like(knots)
    new_rows, above = _recut_axis(row_cuts, rows, knots[:, 0], places[:, 0])
    new_columns, beside = _recut_axis(column_cuts, columns, knots[:, 1], places[:, 1])
    new_ratio = np.empty((len(new_rows) - 1, len(new_columns) - 1))
    for i in range(len(new_rows) - 1):
        for j in range(len(new_columns) - 1):
            new_ratio[i, j] = ratio[above[i], beside[j]]
    return new_rows, new_columns, new_ratio, places


@kernel
def _recut_axis(old: Ints, corners: Mask, knots: Ints, places: Ints) -> tuple[Ints, Ints]:
    is_cut = corners.copy()
    for line in knots:
        is_cut[line] = True
    cuts, parent, place = np.empty((3, len(corners)), np.int64)
    count = before = 0
    for line in range(len(corners)):
        if is_cut[line]:
            while before + 1 < len(old) and old[before + 1] <= line:
                before += 1
            cuts[count], parent[count], place[line] = line, before, count
            count += 1
    for k in range(len(knots)):
        places[k] = place[knots[k]]
    return cuts[:count].copy(), parent


@summing_kernel
def balance(p: Floats, ratio: Floats, rows: Floats, columns: Floats) -> float:
    """Turn `p` from exp(ratio) into a table with matched rows, then columns; return the error."""
    m, n = p.shape
    totals, shifts, error = np.zeros(n), np.empty(n), 0.0
    for i in range(m):
        total = 0.0
        for j in range(n):
            total += p[i, j] * columns[j]
        shift, scale = np.log(total), rows[i] / total
        error = max(error, abs(shift))
        for j in range(n):
            ratio[i, j] -= shift
            p[i, j] *= scale
            totals[j] += p[i, j]
    for j in range(n):
        shifts[j] = np.log(totals[j])
        error, totals[j] = max(error, abs(shifts[j])), columns[j] / totals[j]
    for i in range(m):
        for j in range(n):
            ratio[i, j] -= shifts[j]
            p[i, j] *= totals[j]
    return error


@kernel
def search(
    p: Floats,
    row_cuts: Ints,
    column_cuts: Ints,
    row_mass: Floats,
    column_mass: Floats,
    first: Ints,
    last: Ints,
    observed: Floats,
    knots: Ints,
    threshold: float,
) -> tuple[Ints, Floats, float]:
    """Find new knots and their slopes, and the largest slope at the present knots.

    The slope at a minor is the fitted less the observed mass south-east of it. A new knot has the
    lowest slope of its merged cell and of those around it.
    """
    (m, n), width = p.shape, len(column_mass)
    fitted, at = south_east_sums(p, 1.0), np.zeros((m, n, 2), np.int64)
    east, south = _shares(column_mass, column_cuts), _shares(row_mass, row_cuts)
    lowest, merged_row = np.zeros((m + 2, n + 2)), np.empty(len(row_mass), np.int64)
    below, above, low, low_row = np.zeros(width), np.zeros(width), np.empty(width), np.empty(width)
    for i in range(m - 1, -1, -1):
        below, above = above, below
        for j in range(n):
            for column in range(column_cuts[j], column_cuts[j + 1]):
                above[column] = fitted[i, j + 1] + east[column] * (fitted[i, j] - fitted[i, j + 1])
                low[column] = 0.0
        for row in range(max(row_cuts[i], 1), row_cuts[i + 1]):
            merged_row[row], share = i, south[row]
            for column in range(np.uint64(first[row] + 1), np.uint64(last[row - 1])):
                slope = below[column] + share * (above[column] - below[column])
                slope -= observed[row, column]
                low_row[column] = row if slope < low[column] else low_row[column]
                low[column] = slope if slope < low[column] else low[column]
        for j in range(n):
            for column in range(column_cuts[j], column_cuts[j + 1]):
                if low[column] < lowest[i + 1, j + 1]:
                    lowest[i + 1, j + 1] = low[column]
                    at[i, j, 0], at[i, j, 1] = low_row[column], column

    residual = 0.0
    for k in range(len(knots)):
        row, column = knots[k, 0], knots[k, 1]
        i, j = merged_row[row], np.searchsorted(column_cuts, column)
        residual = max(residual, abs(fitted[i, j] - observed[row, column]))
        if at[i, j, 0] == row and at[i, j, 1] == column:
            lowest[i + 1, j + 1] = 0.0

    new, slopes, count = np.empty((m * n, 2), np.int64), np.empty(m * n), 0
    for i in range(m):
        for j in range(n):
            slope = lowest[i + 1, j + 1]
            if slope < -threshold and _is_lowest(lowest, i + 1, j + 1):
                new[count, 0], new[count, 1], slopes[count] = at[i, j, 0], at[i, j, 1], slope
                count += 1
    return new[:count], slopes[:count], residual


@kernel
def _is_lowest(table: Floats, i: int, j: int) -> bool:
    for row in range(i - 1, i + 2):
        for column in range(j - 1, j + 2):
            if table[row, column] < table[i, j]:
                return False
    return True


@kernel
def _shares(mass: Floats, cuts: Ints) -> Floats:
    """Return the share of each merged line's mass that lies at or after each of its lines."""
    shares = np.empty(len(mass))
    for k in range(len(cuts) - 1):
        total = 0.0
        for line in range(cuts[k + 1] - 1, cuts[k] - 1, -1):
            total += mass[line]
            shares[line] = total
        for line in range(cuts[k], cuts[k + 1]):
            shares[line] /= total
    return shares


@kernel
def second_derivatives(
    p: Floats, rows: Floats, columns: Floats, places: Ints, observed: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the Hessian's upper triangle, its coupling to the row effects, and their scale.

    The variables are the column effects, the knots' odds, and last the gradient. Each is an
    indicator of cells, so a second derivative is the mass that two of them share.
    """
    (m, n), count = p.shape, len(places)
    hessian, coupling = np.zeros((n + count + 1, n + count + 1)), np.empty((m, n + count + 1))
    root, east, south = np.empty(m), np.zeros(n + 1), np.zeros((n, m + 1))
    for i in range(m - 1, -1, -1):
        for j in range(n - 1, -1, -1):
            east[j], south[j, i] = east[j + 1] + p[i, j], south[j, i + 1] + p[i, j]
        root[i] = np.sqrt(east[0])
        scale = 1 / root[i]
        for j in range(n):
            coupling[i, j] = p[i, j] * scale
        for k in range(count):
            coupling[i, n + k] = east[places[k, 1]] * scale * (i >= places[k, 0])
        coupling[i, -1] = (east[0] - rows[i]) * scale
    for j in range(n):
        hessian[j, j], hessian[j, -1] = south[j, 0], south[j, 0] - columns[j]
        for k in range(count):
            hessian[j, n + k] = south[j, places[k, 0]] * (j >= places[k, 1])
    fitted = south_east_sums(p, 1.0)
    for k in range(count):
        i, j = places[k, 0], places[k, 1]
        for other in range(k, count):
            hessian[n + k, n + other] = fitted[max(i, places[other, 0]), max(j, places[other, 1])]
        hessian[n + k, -1] = fitted[i, j] - observed[k]
    return hessian, coupling, root


@kernel
def line_search(
    p: Floats,
    ratio: Floats,
    down: Floats,
    across: Floats,
    places: Ints,
    odds: Floats,
    gain: float,
) -> float:
    """Move `ratio` along a step as far as lowers the loss, and return the share of it taken.

    `gain` is ``<P, step>``, so the loss changes by ``sum(p * expm1(step)) - gain``.
    """
    m, n = p.shape
    step, running = np.zeros((m, n)), across.copy()
    for k in range(len(odds)):
        step[places[k, 0], places[k, 1]] = odds[k]
    slope, rise = -gain, 0.0
    for i in range(m):
        west = 0.0
        for j in range(n):
            west += step[i, j]
            running[j] += west
            step[i, j] = running[j] + down[i] if ratio[i, j] > -np.inf else 0.0
            slope, rise = slope + p[i, j] * step[i, j], max(rise, step[i, j])
    length = 1.0
    # No cell rising by more than 1 bounds the curvature well enough that the loss must fall.
    while length * rise > 1:
        curvature = 0.0
        for i in range(m):
            for j in range(n):
                curvature += p[i, j] * (np.expm1(length * step[i, j]) - length * step[i, j])
        if curvature <= -0.9 * length * slope:
            break
        length /= 2
    for i in range(m):
        for j in range(n):
            ratio[i, j] += length * step[i, j]
    return length


@kernel
def unmerge(
    ratio: Floats, row_cuts: Ints, column_cuts: Ints, rows: Floats, columns: Floats, theta: Floats
) -> None:
    """Write log p on the whole table, given the logs of its margins."""
    profile = np.empty(len(columns))
    for i in range(ratio.shape[0]):
        for j in range(ratio.shape[1]):
            for column in range(column_cuts[j], column_cuts[j + 1]):
                profile[column] = ratio[i, j] + columns[column]
        for row in range(row_cuts[i], row_cuts[i + 1]):
            for column in range(len(columns)):
                theta[row, column] = profile[column] + rows[row]

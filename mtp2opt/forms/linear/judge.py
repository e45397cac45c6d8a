"""The judge under linear rows ``A @ theta >= b``, given multipliers z as a witness.

The optimality conditions are absolute, so they miss errors that add up or sit in light cells.
Two bounds cover those. Theta is the exact optimum once the rows that it holds tight are moved by
their slack, and the data by what z leaves unexplained: `drift` and `local` size these two moves.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mtp2opt.arrays import Floats, Ints
from mtp2opt.forms.rows import compensated
from mtp2opt.forms.rows.program import Program
from mtp2opt.jit import kernel
from mtp2opt.model.certificate import PROMISED_SPAN, ROUNDING, Certificate, Location, on_cells
from mtp2opt.model.losses import Loss
from mtp2opt.model.solution import Solution


def judge_rows(
    program: Program, loss: Loss, point: Floats, witness: Solution, caps_mass: bool, tol: float
) -> Certificate:
    """Judge a flat theta that is finite on the used cells."""
    z = np.zeros(len(program.bound)) if witness.multipliers is None else witness.multipliers
    z = np.where(program.equality, z, np.maximum(z, 0))
    price = max(witness.price, 0) if caps_mass else 1
    slope, curvature = loss.derivatives(point, program.live, price)
    weights, matrix = loss.weights.ravel(), program.matrix

    def unexplained(z: Floats) -> tuple[Floats, Floats]:
        """Return the size of ``gradient - A'z`` in each cell, and that of the terms of A'z."""
        tail = witness.multiplier_tail
        implied, sizes = compensated.product(matrix, z, tail, loss.linear, transposed=True)
        return abs(slope - implied) + compensated.ERROR * sizes, sizes

    slack, sizes = compensated.product(matrix, point, witness.theta_tail, -program.bound)
    violations, slack_size = program.violations(slack), abs(slack) + compensated.ERROR * sizes
    products = abs(z) * np.maximum(slack_size - 4 * ROUNDING * (4 + sizes), 0)
    stationarity, terms = unexplained(z)

    scales = cell_scales(loss, curvature, is_linear=caps_mass and price <= tol)
    # Beyond the promised span, what the multipliers' own rounding explains is let pass.
    excused = 8 * ROUNDING * terms * (weights.max() > PROMISED_SPAN * loss.lightest)
    # Under a cap, mass that is missing or held in slack rows may all belong to the lightest cell.
    missing = max(abs(price - curvature.sum()) - 16 * ROUNDING * price, 0) + products.sum()
    spare = missing / loss.lightest if caps_mass and price > tol else 0.0

    def error_bounds(moved: Floats, errors: Floats, gap: float) -> Certificate:
        """Size the effects of moved rows, of unexplained data, and of a gap that neither covers."""
        shares = np.maximum(errors - excused, 0) / (scales * loss.unit)
        # A cell inherits at most the errors along a path across the table, or the whole divergence.
        whole = np.sqrt(np.sum(shares * shares * scales) / scales.min())
        path = min(shares.sum(), sum(program.shape) * shares.max(), whole) + spare
        local = (path / 3 + np.sqrt(gap / scales.min()) / (9 * loss.unit)) ** 2
        drift = _on_rows(program, {"drift": _drift(program, moved / loss.unit)}, tol)
        return drift.joined(on_cells({"local": (local, shares.reshape(program.shape))}, tol))

    # In any cell, curvature * error**2 is at most the gap. That is enough unless cells are light.
    bounds = error_bounds(violations, stationarity, float(abs(z) @ slack_size))
    if not bounds.ok:
        # A row's slack or its multiplier counts as error: whichever would move the answer less.
        corners = _least_in_rows(matrix.indptr, matrix.indices, scales)
        is_tight = program.equality | (z > slack * program.sensitivities[1] * corners)
        errors = stationarity if is_tight[z != 0].all() else unexplained(z * is_tight)[0]
        others = error_bounds(np.where(is_tight, slack_size, violations), errors, 0.0)
        bounds = others if not others.error > bounds.error else bounds

    on_rows = {"primal": (violations.max(initial=0), violations), "gap": (products.sum(), products)}
    cells = {"stationarity": (stationarity.sum(), stationarity.reshape(program.shape))}
    return _on_rows(program, on_rows, tol).joined(on_cells(cells, tol)).joined(bounds)


def judge_feasibility(program: Program, loss: Loss, theta: Floats, tol: float) -> Certificate:
    """Check only that theta satisfies the rows. A row with zeros on both its sides fails."""
    violations = program.violations(program.slack(theta))
    drift = _drift(program, violations / loss.unit) if violations.any() else (0.0, violations)
    found = {"primal": (violations.max(initial=0), violations), "drift": drift}
    return _on_rows(program, found, tol)


def cell_scales(loss: Loss, curvature: Floats, *, is_linear: bool = False) -> Floats:
    """Return the error in each cell's gradient that would move its theta by about 1.

    That is its curvature, down to where the rounding of the data decides the answer. An unobserved
    cell matters only as much as the lightest observed one. With mass free the loss `is_linear`,
    and has no curvature to go by.
    """
    weights = loss.weights.ravel()
    scales = curvature + weights * (1 if is_linear else 1 / PROMISED_SPAN)
    return np.asarray(np.maximum(scales, scales[weights > 0].min()))


def _drift(program: Program, moved: Floats) -> tuple[float, Floats]:
    shared, alone = program.sensitivities
    amounts = moved * shared
    return (2 * min(amounts.max(initial=0), (moved * alone).sum())) ** 2, amounts


def _on_rows(
    program: Program, found: Mapping[str, tuple[float, Floats]], tol: float
) -> Certificate:
    locate = partial(_locate, program, {name: amounts for name, (_, amounts) in found.items()})
    residuals = {name: float(value) for name, (value, _) in found.items()}
    return Certificate(residuals, tol, dict.fromkeys(found, locate))


def _locate(program: Program, amounts: dict[str, Floats]) -> dict[str, Location]:
    return {name: program.locate(values) for name, values in amounts.items()}


@kernel
def _least_in_rows(starts: Ints, cells: Ints, values: Floats) -> Floats:
    least = np.ones(len(starts) - 1)
    for row in range(len(least)):
        for k in range(starts[row], starts[row + 1]):
            least[row] = min(least[row], values[cells[k]])
    return least

"""Refit the power laws by which `auto` chooses a method, and print them beside those in use.

They are in mtp2opt/solvers/staircase/costs.py. Run this after changing `knots` or `dykstra`.
"""

from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import brute
from timing import header, row, seconds, warm_up

import mtp2opt as mt
from mtp2opt.datasets.simulated import draw, gaussian_pmf
from mtp2opt.forms.staircase.support import Staircase
from mtp2opt.solvers.staircase import costs


class Sample(NamedTuple):
    """What was predicted from, and what was then measured, on one table."""

    cells: int
    correlation: float
    deviance: float
    predicted_knots: float
    knots: int
    sweeps: int
    knots_seconds: float
    dykstra_seconds: float


def measure(counts: np.ndarray) -> Sample:
    s = Staircase.of(counts / counts.sum())
    cells, _, r, size = costs.measure(s.frequencies, s.first, s.last, s.row_mass, s.column_mass)
    fit, times = mt.fit_table(counts, solver="dykstra"), []
    for solver in "knots", "dykstra":
        times.append(1.0)  # a method that needs longer has lost in any case
        with suppress(mt.NotConvergedError):
            times[-1] = seconds(partial(mt.fit_table, counts, solver=solver, time_limit=1), 0.05)
    predictors = cells, r, costs.deviance(r, size), costs.survey(s)[1]
    return Sample(*predictors, fit.knots, fit.iterations, *times)


def power_law(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    power, log_scale = np.polyfit(np.log(x), np.log(y), 1)
    return np.exp(log_scale), power


def regret(law: tuple[float, float], found: Sample) -> float:
    """Return the geometric mean of the chosen method's time over the faster one's."""
    break_even = law[0] * found.cells ** law[1] - costs.BREAK_EVEN_OFFSET
    chosen = np.where(
        found.predicted_knots < break_even, found.knots_seconds, found.dykstra_seconds
    )
    best = np.minimum(found.knots_seconds, found.dykstra_seconds)
    return np.exp(np.mean(np.log(chosen / best)))


def main() -> None:
    warm_up()
    grid = product((30, 50, 80, 130, 200), (0.05, 0.15, 0.4, 0.7), (1, 5, 30, 300))
    tables = (draw(gaussian_pmf(n, r), per_cell * n * n, rng=n) for n, r, per_cell in grid)
    found = Sample(*map(np.array, zip(*map(measure, tables), strict=True)))
    in_use = costs.BREAK_EVEN_SCALE, costs.BREAK_EVEN_POWER
    refitted = brute(regret, ((0.3, 4), (0.4, 0.7)), (found,), Ns=40, finish=None)
    laws = {
        "KNOTS": power_law(1 + found.deviance, (found.knots + 1) / (1 + found.correlation**2)),
        "SWEEPS": power_law(found.cells / (found.knots + 1), found.sweeps),
        "BREAK_EVEN": refitted,
    }
    header("Law", "Scale in use", "Power in use", "Scale refitted", "Power refitted")
    for name, (scale, power) in laws.items():
        present = (getattr(costs, f"{name}_{part}") for part in ("SCALE", "POWER"))
        row(name, *present, f"{scale:.3g}", f"{power:.2f}")
    before, after = regret(in_use, found), regret(refitted, found)
    print(f"\nThe choice costs {before:.3f} times the faster method, or {after:.3f} if refitted.")


if __name__ == "__main__":
    main()

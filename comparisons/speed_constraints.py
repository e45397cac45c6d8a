"""Time `auto` against the fastest conic solver under other constraints and estimators.

Targets: 3x, and at most twice the plain fit's time where that already satisfies the constraints.
"""

import sys
from functools import partial

from timing import fastest_conic, header, ms, row, seconds, verdict, warm_up

import mtp2opt as mt
from mtp2opt.datasets.simulated import bilinear_pmf, draw, gaussian_pmf

TP = mt.TotallyPositive()


def problems(n: int) -> dict[str, tuple]:
    dense = draw(bilinear_pmf(n, 2), 400 * n**2, rng=7)
    sparse = draw(gaussian_pmf(n, 0.6), 5 * n**2, rng=7)
    return {
        "log-concave rows": (dense, {"constraints": [TP, mt.LogConcave(1)]}),
        "log-concave both ways": (dense, {"constraints": [TP, mt.LogConcave(0), mt.LogConcave(1)]}),
        "monotone rows": (dense, {"constraints": [TP, mt.Monotone(1)]}),
        "symmetric": (dense, {"constraints": [TP, mt.Symmetric()]}),
        "capped log odds": (dense, {"constraints": [TP, mt.LogOddsBounds(upper=4 / n**2)]}),
        "capped cells": (dense, {"constraints": [TP, mt.CellBounds(upper=2 / n**2)]}),
        "log-concave rows, sparse": (sparse, {"constraints": [TP, mt.LogConcave(1)]}),
        "symmetric, sparse": (sparse, {"constraints": [TP, mt.Symmetric()]}),
        "box": (draw(bilinear_pmf(n, 2), 75 * n**2, rng=7), {"estimator": "box"}),
        "floor, sparse": (sparse, {"estimator": "floor"}),
        "floor, one count a cell": (draw(bilinear_pmf(n, 2), n**2, rng=7), {"estimator": "floor"}),
    }


def main() -> int:
    warm_up()
    header("Problem", "Size", "Ours, ms", "Method", "Conic, ms", "Solver", "Ratio")
    misses, notes = [], []
    for n in 50, 100:
        for name, (counts, model) in problems(n).items():
            call = partial(mt.fit_table, counts, **model)
            fit, ours = call(), seconds(call)
            solver, theirs, _ = fastest_conic(counts, fit.pmf, **model)
            row(name, f"{n}²", ms(ours), fit.solver, ms(theirs), solver, f"{theirs / ours:.1f}×")
            misses += [f"{name} at {n}"] * (theirs < 3 * ours)
        plain = partial(mt.fit_table, problems(n)["symmetric"][0])
        slack = partial(
            plain, constraints=[TP, mt.LogOddsBounds(upper=9), mt.CellBounds(upper=0.5)]
        )
        cost = seconds(slack) / seconds(plain)
        notes.append(f"{cost:.2f} times the plain fit at {n}²")
        misses += [f"slack constraints at {n}"] * (cost > 2)
    print(f"\nTwo constraints that already hold cost {', and '.join(notes)}.")
    return verdict(misses)


if __name__ == "__main__":
    sys.exit(main())

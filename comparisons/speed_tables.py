"""Time the whole default `fit_table` call against the fastest conic solver.

Targets: 20x on a support of 2,500 cells or more, 10x on a smaller one, 50x in geometric mean,
and `auto` within 1.5x of the faster of `dykstra` and `knots`.
"""

import argparse
import sys
from contextlib import suppress
from functools import partial
from statistics import geometric_mean

import numpy as np
from timing import fastest_conic, header, ms, row, seconds, verdict, warm_up

import mtp2opt as mt
from mtp2opt.datasets.simulated import bilinear_pmf, draw, gaussian_pmf, rank_table


def standard(seed: int) -> dict[str, np.ndarray]:
    return {
        "bilinear 16², N=1e4": draw(bilinear_pmf(16, 2), 1e4, rng=seed),
        "bilinear 50², N=1e6": draw(bilinear_pmf(50, 2), 1e6, rng=seed),
        "bilinear 100², N=1e7": draw(bilinear_pmf(100, 2), 1e7, rng=seed),
        "weak bilinear 160², N=1e7": draw(bilinear_pmf(160, 0.2), 1e7, rng=seed),
        "bilinear 200², N=1e8": draw(bilinear_pmf(200, 2), 1e8, rng=seed),
        "Gaussian 0.95, 100², N=1e6": draw(gaussian_pmf(100, 0.95), 1e6, rng=seed),
        "100 unbinned points": rank_table(100, 0.5, rng=seed),
        "300 unbinned points": rank_table(300, 0.5, rng=seed),
    }


def contaminated(n: int, rho: float, size: float, share: float, seed: int) -> np.ndarray:
    stray = np.random.default_rng(seed).random((n, n)) < share
    return draw(gaussian_pmf(n, rho), size, rng=seed) + stray


def varied(seed: int) -> dict[str, np.ndarray]:
    wave = np.sin(np.linspace(0, 9, 90))
    ripple = np.exp(np.outer(wave, wave))
    return {
        "bilinear 25×400, N=3e6": draw(bilinear_pmf((25, 400), 3), 3e6, rng=seed),
        "Gaussian 0.6, 180×45, N=2e4": draw(gaussian_pmf((180, 45), 0.6), 2e4, rng=seed),
        "bilinear 2×100,000, N=2e6": draw(bilinear_pmf((2, 100_000), 1), 2e6, rng=seed),
        "Gaussian 0.98, 128², N=1e7": draw(gaussian_pmf(128, 0.98), 1e7, rng=seed),
        "Gaussian −0.6, 90², N=1e5": draw(gaussian_pmf(90, -0.6), 1e5, rng=seed),
        "Gaussian 0.4, 140², N=400": draw(gaussian_pmf(140, 0.4), 400, rng=seed),
        "noise-free Gaussian 0.7, 80²": gaussian_pmf(80, 0.7),
        "noise-free ripple 90²": ripple,
        "ripple 90², N=1e6": draw(ripple / ripple.sum(), 1e6, rng=seed),
        "Gaussian 0.999, 300², N=1e6": draw(gaussian_pmf(300, 0.999), 1e6, rng=seed),
        "Gaussian 0.95, 60², with outliers": contaminated(60, 0.95, 1e5, 0.01, seed),
        "Gaussian 0.98, 200², with outliers": contaminated(200, 0.98, 1e7, 0.001, seed),
        "crimtab 42×22": mt.datasets.load("crimtab"),
        "galton 11×14": mt.datasets.load("galton"),
    }


def best_single_method(counts: np.ndarray, auto: float) -> float:
    times = []
    for solver in "dykstra", "knots":
        with suppress(mt.NotConvergedError):
            times.append(
                seconds(partial(mt.fit_table, counts, solver=solver, time_limit=1 + 2 * auto))
            )
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--varied", action="store_true", help="other shapes and dependences")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warm_up()
    header(
        "Table",
        "Support",
        "Ours, ms",
        "Method",
        "Conic, ms",
        "Solver",
        "Its L1 error",
        "Ratio",
        "auto ÷ best",
    )
    ratios, misses = [], []
    for name, counts in (varied if arguments.varied else standard)(arguments.seed).items():
        fit, ours = mt.fit_table(counts), seconds(partial(mt.fit_table, counts))
        choice, support = ours / best_single_method(counts, ours), np.count_nonzero(fit.pmf)
        solver, theirs, error = fastest_conic(counts, fit.pmf)
        compared = ["none right", "–", "–"]
        if theirs < np.inf:
            ratios.append(theirs / ours)
            compared = [solver, f"{error:.0e}", f"{theirs / ours:,.0f}×"]
            misses += [f"the ratio on {name}"] * (ratios[-1] < (20 if support >= 2500 else 10))
        misses += [f"the choice on {name}"] * (choice > 1.5)
        row(name, f"{support:,}", ms(ours), fit.solver, ms(theirs), *compared, f"{choice:.2f}")
    print(f"\nGeometric mean: {geometric_mean(ratios):.0f}x")
    return verdict(misses + ["the mean"] * (geometric_mean(ratios) < 50))


if __name__ == "__main__":
    sys.exit(main())

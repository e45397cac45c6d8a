"""Print the mean of each radius divided by the exact oracle quantile, as a Markdown table."""

import argparse
from itertools import product

import numpy as np

from mtp2opt import linf

METHODS = ["majorization", "moment", "moment-printed", "bernstein-sharp", "bernstein", "mcdiarmid"]
EXPONENTS = {"Zipf": 1.1, "uniform": 0.0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500, help="samples for each row")
    samples = parser.parse_args().samples
    header = ["p", "symbols", "n", "δ", "oracle", *METHODS, "`intervals`"]
    print(f"| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    rng, worst_error = np.random.default_rng(0), 0.0
    sizes = [10**power for power in range(2, 6)]
    for fixed, size, family, n in product([True, False], [100, 10_000], EXPONENTS, sizes):
        p = np.arange(1.0, size + 1) ** -EXPONENTS[family]
        p /= p.sum()
        delta = 0.05 if fixed else n**-2.0
        oracle = linf.oracle_radius(p, n, delta=delta)
        radii = np.array([radii_of(rng.multinomial(n, p), delta) for _ in range(samples)])
        means = radii.mean(axis=0)
        worst_error = max(worst_error, (radii.std(axis=0) / means).max() / np.sqrt(samples))
        ratios = " | ".join(f"{ratio:.2f}" for ratio in means / oracle)
        print(f"| {family} | {size:,} | {n:,} | {delta:g} | {oracle:.4g} | {ratios} |", flush=True)
    print(f"\nThe relative standard error of each ratio is at most {worst_error:.2%}.")


def radii_of(counts: np.ndarray, delta: float) -> list[float]:
    radii = [linf.radius(counts, delta=delta, method=method) for method in METHODS]
    return [*radii, linf.intervals(counts, delta=delta).radius]


if __name__ == "__main__":
    main()

"""Time `radius`, `intervals` and statsmodels' Sison–Glaz on 100 to a million distinct symbols.

Exits with status 1 if ten times the symbols ever costs more than twenty times the time.
"""

import argparse
import multiprocessing
import platform
import sys
import time
import timeit
from itertools import pairwise

import numpy as np
from statsmodels.stats.proportion import multinomial_proportions_confint

from mtp2opt import linf

SIZES = [10**power for power in range(2, 7)]
MAX_GROWTH = 20


def inputs(size: int) -> dict[str, np.ndarray]:
    """Return counts in which exactly `size` symbols occur."""
    rng, rank = np.random.default_rng(size), np.arange(1, size + 1)
    zipf = rank**-1.1
    return {
        "zipf": 1 + rng.multinomial(9 * size, zipf / zipf.sum()),
        "uniform": 1 + rng.multinomial(9 * size, np.full(size, 1 / size)),
        "all distinct": rng.permutation(rank),
    }


def best_time(function, counts: np.ndarray) -> float:
    once = timeit.timeit(lambda: function(counts), number=1)
    return min(timeit.repeat(lambda: function(counts), number=1, repeat=2 if once > 0.3 else 15))


def sison_glaz(counts: np.ndarray) -> float:
    start = time.perf_counter()
    multinomial_proportions_confint(counts, method="sison-glaz")
    return time.perf_counter() - start


def time_sison_glaz(counts: np.ndarray, limit: float) -> str:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(sison_glaz, ([5, 6],))  # start-up and imports are not timed
        try:
            return f"{1000 * pool.apply_async(sison_glaz, (counts,)).get(limit):,.0f}"
        except multiprocessing.TimeoutError:
            return f"> {1000 * limit:,.0f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, default=5, help="seconds for Sison–Glaz")
    limit = parser.parse_args().time_limit
    linf.radius([3, 1]), linf.intervals([3, 1])  # compile
    print(f"{platform.machine()}, Python {platform.python_version()}; milliseconds a call\n")
    print("| counts | symbols | `radius` | `intervals` | Sison–Glaz |\n|---|--:|--:|--:|--:|")
    growth = 0.0
    for family in inputs(1):
        times = []
        for size in SIZES:
            counts = inputs(size)[family]
            times.append(np.array([best_time(f, counts) for f in (linf.radius, linf.intervals)]))
            ours = " | ".join(f"{1000 * seconds:,.2f}" for seconds in times[-1])
            print(
                f"| {family} | {size:,} | {ours} | {time_sison_glaz(counts, limit)} |", flush=True
            )
        growth = max(growth, *((large / small).max() for small, large in pairwise(times)))
    print(f"\nTen times the symbols cost at most {growth:.1f} times the time.")
    return int(growth > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

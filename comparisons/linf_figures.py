"""Reproduce a figure of an early version of Kontorovich and Painsky (JMLR 26, 2025)."""

from functools import partial
from pathlib import Path

import numpy as np
from figures import draw, parser

import mtp2opt as mt
from mtp2opt.plot.curves import plot_curves

METHODS = {
    "baseline": "mcdiarmid",
    "Theorem 2": "moment-printed",
    "Theorem 4": "bernstein",
    "Theorem 2, repaired": "moment",
    "majorization (our default)": "majorization",
}


def check(distributions, delta, full, running):
    sizes = np.geomspace(100, 100_000, 7 if full else 4).round().astype(int)
    settings = {"n": sizes, "delta": delta, "replicates": 10_000 if full else 200}
    report = mt.harness.check_bounds(distributions, methods=METHODS, rng=0, **settings, **running)
    print(report)
    return report


def synthetic(delta, full=False, words=None, **running):
    if words:
        raise mt.InputError("--words applies only to figure 3")
    return check(["zipf", "uniform"], delta, full, running).plot()


def figure3(full=False, words=None, **running):
    counts = {"census": mt.datasets.load("census").to_numpy()}
    if words:
        counts[Path(words).stem] = mt.io.read_counts(words).counts
    pmfs = {name: values / values.sum() for name, values in counts.items()}
    frame, panels = check(pmfs, 0.05, full, running).to_frame(), {}
    for name, p in pmfs.items():
        rows = frame[frame["distribution"] == name]
        lines = {
            key: (part["n"], part["radius"]) for key, part in rows.groupby("method", sort=False)
        }
        oracle = rows.groupby("n")["oracle"].first()
        top = {"target": "most-frequent", "replicates": 10_000 if full else 1000, "rng": 0}
        guides = {
            "oracle": oracle.to_list(),
            "oracle, top symbol": [
                mt.linf.simulate_oracle(p, n, **top).radius for n in oracle.index
            ],
            "Theorem 8's line": [mt.linf.normal_reference(p, n) for n in oracle.index],
        }
        for guide, values in guides.items():
            print(f"{name}, {guide}:", *(f"{value:.3g}" for value in values))
            lines[guide] = oracle.index, values
        panels[f"{name}, δ = 0.05"] = lines
    return plot_curves(panels, xlabel="sample size n", ylabel="mean radius", guides=guides)


if __name__ == "__main__":
    FIGURES = {1: partial(synthetic, 0.05), 2: partial(synthetic, lambda n: n**-2.0), 3: figure3}
    arguments = parser(__doc__, FIGURES)
    arguments.add_argument("--words", help="a file of word counts, for figure 3's second panel")
    draw("linf", FIGURES, arguments)

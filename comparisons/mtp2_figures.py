"""Reproduce a figure of Hütter, Mao, Rigollet and Robeva (arXiv 2006.07727), and print its slopes.

"Printed" is the paper's algorithm under the paper's stop rule, whose answers are not certified.
"""

from functools import partial
from time import process_time

import numpy as np
from figures import draw, parser
from matplotlib.figure import Figure

import mtp2opt as mt
from mtp2opt.datasets import simulated
from mtp2opt.plot.curves import plot_curves

FREQUENCIES, MLE, BOX = "frequencies", "MLE", "box, or frequencies\nwhere there is none"
PRINTED, PRINTED_BOX = "printed MLE (uncertified)", "printed box (uncertified)"
PRINTED_FLOOR = "printed floor (uncertified)"
PAPERS_RULE = {"solver": "cellwise", "stop": "paper"}
OPTIONS = {
    MLE: {},
    BOX: {"estimator": "box"},
    PRINTED: PAPERS_RULE,
    PRINTED_BOX: PAPERS_RULE | {"estimator": "box"},
    PRINTED_FLOOR: PAPERS_RULE | {"estimator": "floor"},
}
GRID_SIZES = [4, 6, 9, 14, 21, 32, 48, 72, 107, 160]
ORACLE_SIZES = [4, 7, 10, 15, 23, 36, 55, 84, 130, 201]  # Appendix C.1
SAMPLE_SIZE, GRID_SIZE, ERROR = "sample size N", "grid size n", "squared Hellinger distance"


def estimate(name, counts):
    """Return an estimator's pmf, or None if it has none."""
    if name == FREQUENCIES:
        return counts / counts.sum()
    try:
        return mt.fit_table(counts, **OPTIONS[name]).pmf
    except mt.InfeasibleError:
        return counts / counts.sum() if name == BOX else None
    except mt.NotConvergedError as error:
        if "stop" not in OPTIONS[name]:
            raise
        return error.result.pmf


def measure(names, truth, total, rng, distance=None):
    """Yield each estimator's error and processor time on one sample."""
    counts = simulated.draw(truth, total, rng=rng)
    for name in names:
        estimate(name, np.array([[40.0, 10, 5], [9, 30, 10], [6, 20, 25]]))  # loads the kernels
        start = process_time()
        pmf = estimate(name, counts)
        row = {"estimator": name, "seconds": process_time() - start, "error": np.nan}
        if pmf is not None and np.isfinite(pmf).all():
            row["error"] = (distance or partial(mt.metrics.hellinger_squared, truth))(pmf)
        if pmf is not None:
            yield row


def on_grid(rng, panel, n, total, log_l):
    return measure(panel, simulated.bilinear_pmf(n, log_l), total, rng)


def cell_masses(n):
    """Integrate the density (5.4) over each cell, so that a sample is one multinomial draw."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    x = ((np.arange(n)[:, None] + (nodes + 1) / 2) / n).ravel()
    values = simulated.truncated_gaussian_pdf(x[:, None], x).reshape(n, 6, n, 6)
    masses = np.einsum("iajb,a,b->ij", values, weights, weights)
    return masses / masses.sum()


def on_square(rng, beta, n, total):
    if beta:  # the variance part: the distance to the cells' own masses
        return measure([MLE, PRINTED], cell_masses(n), total, rng)
    edges = np.linspace(0, 1, n + 1)

    def distance(pmf):
        return mt.Density(edges, edges, pmf).hellinger_squared(simulated.truncated_gaussian_pdf)

    return measure([FREQUENCIES, MLE], cell_masses(n), total, rng, distance)


def totals(low, high, full):
    return [round(10**power) for power in np.arange(low, high + 0.1, 0.5 if full else 1)]


def run(function, grid, full, running):
    study = mt.harness.run_study(function, grid, replicates=20 if full else 2, rng=0, **running)
    return study.to_frame()


def curves(frame, x, y="error"):
    means = frame.groupby(["estimator", x], sort=False)[y].mean()
    return {name: (means[name].index, means[name]) for name in frame["estimator"].unique()}


def print_slope(label, frame, x, low, high, y="error"):
    """Regress the log of the mean on log x, with a standard error from resampled replicates."""
    rng = np.random.default_rng(0)
    for name, rows in frame[frame[x].between(low, high)].groupby("estimator", sort=False):
        table = rows.pivot(index="replicate", columns=x, values=y).dropna(axis=1)
        if table.shape[1] > 1:
            values, logs = table.to_numpy(), np.log(table.columns)
            means = [values.mean(0), *(rng.choice(values, len(values)).mean(0) for _ in range(500))]
            slopes = np.polyfit(logs, np.log(means).T, 1)[0]
            span = f"{x} from {table.columns[0]:.3g} to {table.columns[-1]:.3g}"
            name = name.split(",")[0]
            print(f"{label:<4} {name:<28} {span:<28} {slopes[0]:6.2f} ± {slopes[1:].std():.2f}")


def figure2(full=False, **running):
    by_total = {"n": 16, "total": totals(2, 8, full), "log_l": [2, 0.02]}
    by_size = {"n": GRID_SIZES[: None if full else 7], "total": 10**7, "log_l": [0.2, 0.02]}
    grid = [
        {"panel": {"total": [FREQUENCIES, MLE, BOX]}} | by_total,
        {"panel": {"n": [FREQUENCIES, MLE, PRINTED]}} | by_size,
    ]
    frame, panels, labels = run(on_grid, grid, full, running), {}, {}
    groups = frame.groupby(["panel", "log_l"], sort=False)
    for letter, ((x, log_l), rows) in zip("abcd", groups, strict=True):
        title = f"({letter}) {'n = 16' if x == 'total' else 'N = 10⁷'}, log L = {log_l:g}"
        panels[title], labels[title] = curves(rows, x), SAMPLE_SIZE if x == "total" else GRID_SIZE
        for span in [(1e7, 1e8)] if x == "total" else [(4, 160), (14, 160), (48, 160)]:
            print_slope(f"2{letter}", rows, x, *span)
    return plot_curves(panels, xlabel=labels, ylabel=ERROR)


def figure3(full=False, **running):
    names, sizes = [PRINTED, PRINTED_BOX, MLE], GRID_SIZES[: None if full else 7]
    grid = [
        {"panel": {"total": names}, "n": 16, "total": totals(2, 8, full), "log_l": 2},
        {"panel": {"n": names}, "n": sizes, "total": 10**7, "log_l": 0.2},
    ]
    frame = run(on_grid, grid, full, running)
    a, b = (frame[frame["panel"] == x] for x in ("total", "n"))
    print_slope("3a", a, "total", 1e2, 1e3, "seconds")
    print_slope("3a", a, "total", 1e4, 1e8, "seconds")
    print_slope("3b", b, "n", 48, 160, "seconds")
    print(b.pivot_table("seconds", "n", "estimator").to_string(float_format="{:.2g}".format))
    print(mt.harness.machine())
    panels = {
        "(a) n = 16, log L = 2": curves(a, "total", "seconds"),
        "(b) N = 10⁷, log L = 0.2": curves(b, "n", "seconds"),
    }
    labels = dict(zip(panels, (SAMPLE_SIZE, GRID_SIZE), strict=True))
    return plot_curves(panels, xlabel=labels, ylabel="processor seconds")


def figure4(full=False, **running):
    sizes = totals(2, 8 if full else 6, full)
    grid = [{"beta": 0, "n": ORACLE_SIZES[: None if full else 7], "total": sizes}]
    for beta in 0.5, 0.75, 1.0:
        for total in sizes[4 if full else 2 :]:
            n = round(200 * (total / 1e8) ** (1 / (2 * beta + 1)))
            grid.append({"beta": beta, "n": n, "total": total})
    frame = run(on_square, grid, full, running)
    a, b = frame[frame["beta"] == 0], frame[frame["beta"] > 0]
    mean = a.groupby(["estimator", "total", "n"])["error"].transform("mean")
    a = a[mean == mean.groupby([a["estimator"], a["total"]]).transform("min")]
    b = b.assign(
        estimator=[f"β = {beta:g}: {name}" for beta, name in b[["beta", "estimator"]].values]
    )
    b = b.assign(estimator=b["estimator"].str.replace(PRINTED, "printed"))
    for label, rows in ("4a", a), ("4b", b):
        for low in 1e4, 1e6:
            print_slope(label, rows, "total", low, 1e8)
    print(a.pivot_table("n", "total", "estimator").astype(int).to_string())
    panels = {
        "(a) the best grid for each N": curves(a, "total"),
        "(b) variance part, n ∝ N^(1/(2β+1))": curves(b[b["estimator"].str.endswith(MLE)], "total"),
    }
    return plot_curves(panels, xlabel=SAMPLE_SIZE, ylabel=ERROR)


def figure5(**_options):
    pdf, centres = simulated.truncated_gaussian_pdf, (np.arange(200) + 0.5) / 200
    x, y = simulated.truncated_gaussian_sample(10_000, rng=0)
    panels = {"(a) true density": pdf(centres[:, None], centres)}
    for title, constraints in ("(b) frequencies", []), ("(c) MLE", None):
        density = mt.fit_density(x, y, bins=16, range=[(0, 1), (0, 1)], constraints=constraints)
        title = f"{title}, h² = {density.hellinger_squared(pdf):.4f}"
        panels[title] = density.heights
        print(title)
    figure = Figure(figsize=(10.4, 3.4), layout="constrained")
    scale = {"vmin": 0, "vmax": max(heights.max() for heights in panels.values())}
    for axes, (title, heights) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        image = axes.imshow(heights.T, origin="lower", extent=(0, 1, 0, 1), **scale)
        axes.set(title=title, xlabel="x", ylabel="y")
    figure.colorbar(image, ax=figure.axes, label="density")
    return figure


def figure6(full=False, **running):
    names = {"total": [FREQUENCIES, MLE, PRINTED, PRINTED_FLOOR]}
    sizes = totals(1.5 if full else 2, 6, full)
    frame = run(on_grid, {"panel": names, "n": 16, "total": sizes, "log_l": 2}, full, running)
    errors = frame.groupby(["total", "estimator"], sort=False)["error"]
    for title, table in [
        ("Mean error", errors.mean()),
        ("Largest error", errors.max()),
        ("Runs with no finite answer, left out of the mean", errors.size() - errors.count()),
    ]:
        print(f"{title}\n{table.unstack().head(4).to_string(float_format='{:.3g}'.format)}")
    # Two pmfs are at most 2 apart; an answer that has blown up would flatten every other curve.
    capped = curves(frame.assign(error=frame["error"].clip(upper=2)), "total")
    panels = {"n = 16, log L = 2; each error capped at 2": capped}
    return plot_curves(panels, xlabel=SAMPLE_SIZE, ylabel=ERROR)


if __name__ == "__main__":
    FIGURES = {2: figure2, 3: figure3, 4: figure4, 5: figure5, 6: figure6}
    draw("mtp2", FIGURES, parser(__doc__, FIGURES))

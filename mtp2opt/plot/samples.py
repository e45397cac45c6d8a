"""Pictures of distributions estimated from (x, y) points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from mtp2opt.arrays import Floats
from mtp2opt.plot.figure import Picture
from mtp2opt.plot.table import label_ticks

Variable = tuple[str, Sequence[Any] | None]  # a name, and the categories that 0, 1, ... stand for


def plot_quantiles(
    xs: Floats,
    ys: Floats,
    counts: Floats,
    curves: Mapping[float, Floats],
    x_variable: Variable,
    y_variable: Variable,
) -> Figure:
    """Draw quantile curves over the points, whose areas follow their weights."""
    figure = Picture(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    rows, columns = counts.nonzero()
    weights = counts[rows, columns]
    areas = np.clip(3000 / len(rows), 2, 30) * weights / np.median(weights)
    many = len(rows) > 5000
    areas, alpha = np.minimum(areas, 30 if many else 400), 0.2 if many else 0.5
    axes.scatter(xs[rows], ys[columns], areas, "grey", alpha=alpha, linewidths=0, rasterized=many)
    for level in sorted(curves, reverse=True):
        colour = colormaps["plasma"](0.85 * level)
        axes.step(xs, curves[level], where="mid", color=colour, linewidth=2, label=f"{level:g}")
    figure.legend(title="quantile", loc="outside right upper", frameon=False)
    for axis, (name, categories) in (axes.xaxis, x_variable), (axes.yaxis, y_variable):
        axis.set_label_text(name, parse_math=False)
        if categories is not None:
            label_ticks(axis, categories)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def plot_density(
    x_edges: Floats,
    y_edges: Floats,
    heights: Floats,
    x_marginal: Floats,
    y_marginal: Floats,
    names: tuple[str, str],
) -> Figure:
    """Draw a piecewise constant density, with its marginals along the edges."""
    figure = Picture(figsize=(7, 6), layout="constrained")
    panels = figure.subplot_mosaic("x.;dy", width_ratios=[5, 1], height_ratios=[1, 5])
    main, top, side = panels["d"], panels["x"], panels["y"]
    shown = np.ma.masked_equal(heights.T, 0)
    mesh = main.pcolormesh(x_edges, y_edges, shown, vmin=0, rasterized=True)
    figure.colorbar(mesh, ax=side, label="density (white: exactly 0)", fraction=0.25)
    main.set_xlabel(names[0], parse_math=False)
    main.set_ylabel(names[1], parse_math=False)
    top.stairs(x_marginal, x_edges, fill=True, color="grey")
    side.stairs(y_marginal, y_edges, fill=True, color="grey", orientation="horizontal")
    top.set(xlim=x_edges[[0, -1]])
    side.set(ylim=y_edges[[0, -1]])
    top.set_axis_off()
    side.set_axis_off()
    return figure

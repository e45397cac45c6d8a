"""Pictures of distributions estimated from (x, y) points."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import PowerNorm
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


def plot_density(x_edges: Floats, y_edges: Floats, pmf: Floats, names: tuple[str, str]) -> Figure:
    """Draw a piecewise constant density, with its marginals along the edges.

    On an uneven scale the colour is mass for the area drawn, so that the eye sums it rightly.
    """
    figure = Picture(figsize=(7, 6), layout="constrained")
    panels = figure.subplot_mosaic("x.;dy", width_ratios=[5, 1], height_ratios=[1, 5])
    main, top, side = panels["d"], panels["x"], panels["y"]
    x_mass, y_mass = pmf.sum(axis=1), pmf.sum(axis=0)
    xs, ys = _places(x_edges, x_mass), _places(y_edges, y_mass)
    heights = pmf / np.outer(np.diff(xs), np.diff(ys))
    # A spike must not take all the colours.
    typical = np.quantile(heights.ravel(), 0.5, weights=pmf.ravel(), method="inverted_cdf")
    most, shown = min(heights.max(), 5 * typical), np.ma.masked_equal(heights.T, 0)
    even = xs is x_edges and ys is y_edges
    norm = PowerNorm(1 if even else 0.5, 0, most)
    mesh = main.pcolormesh(x_edges, y_edges, shown, norm=norm, rasterized=True)
    label = f"{'density' if even else 'probability for the area drawn'} (white: exactly 0)"
    extend = "max" if most < heights.max() else "neither"
    figure.colorbar(mesh, ax=side, label=label, fraction=0.25, extend=extend)
    _set_axis(main.xaxis, main.set_xscale, x_edges, xs, names[0])
    _set_axis(main.yaxis, main.set_yscale, y_edges, ys, names[1])
    main.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    top.stairs(x_mass / np.diff(xs), xs, fill=True, color="grey")
    side.stairs(y_mass / np.diff(ys), ys, fill=True, color="grey", orientation="horizontal")
    top.set(xlim=xs[[0, -1]])
    side.set(ylim=ys[[0, -1]])
    top.set_axis_off()
    side.set_axis_off()
    return figure


def _places(edges: Floats, mass: Floats) -> Floats:
    """Return where to draw the edges: as they are, unless much of the mass would be a sliver.

    Long tails become logarithmic away from the densest quarter, and a heavy thin bin is widened.
    """
    quantiles, places = np.interp(np.linspace(0, 1, 41), np.append(0, mass.cumsum()), edges), edges
    if quantiles[36] - quantiles[4] < 0.2 * np.ptp(edges):
        spans = quantiles[10:] - quantiles[:-10]
        places = np.arcsinh((edges - quantiles[spans.argmin() + 5]) / (2.5 * spans.min()))
        places = np.append(0, np.minimum(np.diff(places), 0.7).cumsum())  # the gap to an outlier
    if ((least := 0.1 * np.ptp(places) * mass) > np.diff(places)).any():
        places = np.append(0, np.maximum(np.diff(places), least).cumsum())
    return places


def _set_axis(
    axis: Axis, set_scale: Callable[..., None], edges: Floats, places: Floats, name: str
) -> None:
    """Label an axis, and give it the scale that draws the edges at their places."""
    axis.set_label_text(name if places is edges else f"{name} (uneven scale)", parse_math=False)
    if places is not edges:
        value_at = partial(np.interp, xp=places, fp=edges)
        set_scale("function", functions=(partial(np.interp, xp=edges, fp=places), value_at))
        stretches = value_at(np.linspace(places[0], places[-1], 14)).reshape(7, 2)
        ticks = [_roundest(low, high) for low, high in stretches]
        axis.set_ticks(ticks, [f"{tick:.12g}" for tick in ticks])


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits in an interval."""
    steps = 10.0 ** (np.ceil(np.log10(max(abs(low), abs(high), 1e-280))) - np.arange(16))
    values = np.ceil(low / steps) * steps + 0.0  # not -0
    return float(next(iter(values[values <= high]), low))

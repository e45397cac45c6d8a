"""Curves on logarithmic axes, and performance profiles."""

from collections.abc import Collection, Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from mtp2opt.arrays import Floats
from mtp2opt.errors import InputError
from mtp2opt.plot.figure import Picture

MAX_PANELS = 48

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers do the same in grey.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F"
_MARKERS = "os^DvPX*"


def plot_curves(
    panels: Mapping[str, Curves],
    *,
    xlabel: str | Mapping[str, str],
    ylabel: str,
    title: str = "",
    guides: Collection[str] = (),
    falling: bool = False,
) -> Figure:
    """Draw named curves in titled panels. A name has the same look in all; `guides` are black.

    With `falling`, the x axis runs from large to small.
    """
    if not 0 < len(panels) <= MAX_PANELS:
        raise InputError(f"a plot has from 1 to {MAX_PANELS} panels, not {len(panels)}")
    styles = _styles((name for curves in panels.values() for name in curves), guides)
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Picture(figsize=(2.4 + 4 * columns, 0.4 + 3.3 * rows), layout="constrained")
    for index, (heading, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        for name, (across, up) in curves.items():
            x, y = np.array([across, up], dtype=float)[:, np.argsort(across, kind="stable")]
            if (shown := (x > 0) & (y > 0) & np.isfinite(x) & np.isfinite(y)).any():
                axes.loglog(x[shown], y[shown], **styles[name])
        if not axes.lines:
            axes.text(0.5, 0.5, "nothing to show", ha="center", transform=axes.transAxes)
        axes.xaxis.set_inverted(falling)
        _finish(axes, heading, xlabel if isinstance(xlabel, str) else xlabel[heading], ylabel)
    if title:
        figure.suptitle(title, parse_math=False)
    _legend(figure, styles)
    return figure


def plot_profile(ratios: Mapping[str, Floats], *, title: str) -> Figure:
    """Draw the share of problems that each solver finishes within a factor of the best time."""
    figure = Picture(figsize=(7.4, 4), layout="constrained")
    axes, styles = figure.subplots(), _styles(ratios, ())
    end = 2 * max((ratio[ratio < np.inf].max(initial=1) for ratio in ratios.values()), default=1)
    for name, ratio in ratios.items():
        steps = np.unique([1, *ratio[ratio < np.inf], end])
        share = (ratio <= steps[:, None]).mean(axis=1)
        axes.step(steps, 100 * share, where="post", markevery=0.2, **styles[name])
    axes.set(xscale="log", xlim=(1, end), ylim=(-3, 103))
    _finish(axes, title, "time as a multiple of the fastest solver's", "problems solved (%)")
    _legend(figure, styles)
    return figure


def _styles(names: Iterable[str], guides: Collection[str]) -> dict[str, dict[str, Any]]:
    looks, dashes = zip(cycle(_COLOURS), cycle(_MARKERS)), cycle(["--", ":", "-."])
    return {
        name: {"color": "black", "linestyle": next(dashes), "marker": ".", "markersize": 3}
        if name in guides
        else dict(zip(("color", "marker"), next(looks), strict=True), markersize=4.5)
        for name in dict.fromkeys(names)
    }


def _finish(axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
    axes.set_title(title, parse_math=False, fontsize=11)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in axes.xaxis, axes.yaxis:
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log" and high < 200 * low:  # too few powers of ten to read
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3)))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = figure.legend(
        handles, ["name"] * len(styles), loc="outside right center", frameon=False
    )
    # Set afterwards, since a legend drops names that start with an underscore.
    for text, name in zip(legend.get_texts(), styles, strict=True):
        text.set(text=name, parse_math=False)

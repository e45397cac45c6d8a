"""Heat maps of a fitted table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from mtp2opt.arrays import Floats
from mtp2opt.plot.figure import Picture, shorten

_MAX_TICKS, _MAX_PIXELS, _LABEL_LENGTH = 14, 150, 18


def plot_table(
    counts: Floats, pmf: Floats, log_odds: Floats, labels: tuple[Any, Any] | None
) -> Figure:
    """Draw the observed and fitted tables on one scale, and the local log odds beside them."""
    (m, n), figure = pmf.shape, Picture(figsize=(13, 4.4), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    tables = [coarsen(np.where(p > 0, p, np.nan), pmf.shape) for p in (counts / counts.sum(), pmf)]
    top = max(np.nanmax(table) for table in tables)
    for panel, table, title in zip(panels, tables, ("Observed", "Fitted"), strict=False):
        whole = -0.5, n - 0.5, m - 0.5, -0.5
        image = panel.imshow(
            table, vmin=0, vmax=top, extent=whole, **image_style("viridis", "white")
        )
        panel.set_title(title)
    figure.colorbar(image, ax=panels[:2], label="probability (white: exactly 0)")

    panels[2].set_title("Local log odds")
    if log_odds.size:
        odds = coarsen(np.where(np.isfinite(log_odds), log_odds, np.nan), pmf.shape)
        reach = max(np.nanmax(abs(odds), initial=0), 1e-6)
        between = 0, n - 1, m - 1, 0  # a minor lies between its four cells
        style = image_style("RdBu_r", "lightgrey")
        image = panels[2].imshow(odds, vmin=-reach, vmax=reach, extent=between, **style)
        figure.colorbar(image, ax=panels[2], label="log odds ratio (grey: holds a zero)")
    rows, columns = labels or (range(m), range(n))
    panels[0].set(xlim=(-0.5, n - 0.5), ylim=(m - 0.5, -0.5))
    label_ticks(panels[0].yaxis, rows)
    for panel in panels:
        label_ticks(panel.xaxis, columns)
    return figure


def label_ticks(axis: Axis, labels: Sequence[Any]) -> None:
    """Name the positions 0, 1, ..., as many as fit, with text that is never read as maths."""
    places = range(0, len(labels), -(-len(labels) // _MAX_TICKS))
    texts = [shorten(labels[place], _LABEL_LENGTH) for place in places]
    crowded = axis.axis_name == "x" and max(map(len, texts)) * len(texts) > 36  # type: ignore[attr-defined]
    axis.set_ticks(places, texts, parse_math=False, rotation=90 * crowded)


def image_style(name: str, missing: str) -> dict[str, Any]:
    """Return the settings of a heat map, given its colour map and the colour of missing cells."""
    colours = colormaps[name].with_extremes(bad=missing)
    return {"cmap": colours, "aspect": "auto", "interpolation": "nearest"}


def coarsen(table: Floats, shape: tuple[int, ...], merge: np.ufunc = np.add) -> Floats:
    """Merge blocks of a table with more cells than pixels, so that no lone cell disappears.

    `merge` is `np.add` for each block's mean, or `np.maximum` for its peak.
    """
    known, totals, sizes = ~np.isnan(table), np.nan_to_num(table), np.ones(table.shape, np.int64)
    for axis, length in enumerate(shape):
        starts = np.arange(0, table.shape[axis], -(-length // _MAX_PIXELS))
        known = np.logical_or.reduceat(known, starts, axis)
        totals, sizes = (merge.reduceat(part, starts, axis) for part in (totals, sizes))
    return np.where(known, totals / sizes, np.nan)

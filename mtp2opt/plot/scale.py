"""Uneven scales, which give room to the bulk of a skewed distribution."""

from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from mtp2opt.arrays import Floats


def with_short_tails(edges: Floats, mass: Floats) -> Floats:
    """Return where to draw the edges of bins: as they are, unless the bulk would be a sliver.

    Long tails become logarithmic, away from the densest quarter.
    """
    quantiles = np.interp(np.linspace(0, 1, 41), np.append(0, mass.cumsum()), edges)
    if quantiles[36] - quantiles[4] >= 0.2 * np.ptp(edges):
        return edges
    spans = quantiles[10:] - quantiles[:-10]
    unit = max(2.5 * spans.min(), np.diff(edges).min())
    places = np.arcsinh((edges - quantiles[spans.argmin() + 5]) / unit)
    return np.append(0, np.minimum(np.diff(places), 0.7).cumsum())  # the gap to an outlier


def with_wide_spikes(places: Floats, mass: Floats) -> Floats:
    """Widen any bin that is heavy but too thin to see."""
    widths, least = np.diff(places), 0.1 * np.ptp(places) * mass
    return np.append(0, np.maximum(widths, least).cumsum()) if any(least > widths) else places


def set_axis(ax: Axes, which: Literal["x", "y"], values: Floats, places: Floats, name: str) -> None:
    """Label an axis, and give it the scale that draws the values at their places."""
    axis, set_scale = (ax.xaxis, ax.set_xscale) if which == "x" else (ax.yaxis, ax.set_yscale)
    axis.set_label_text(name if places is values else f"{name} (uneven scale)", parse_math=False)
    if places is values:
        return
    stretches = np.interp(np.linspace(places[0], places[-1], 14), places, values).reshape(7, 2)
    # One more step on each side makes a margin.
    margin = 0.05 * np.ptp(places)
    values = np.pad(values, 1, "reflect", reflect_type="odd")
    places = np.r_[places[0] - margin, places, places[-1] + margin]
    there, back = partial(np.interp, xp=values, fp=places), partial(np.interp, xp=places, fp=values)
    set_scale("function", functions=(there, back))
    ticks = [_roundest(low, high) for low, high in stretches]
    axis.set_ticks(ticks, [f"{tick:.12g}" for tick in ticks])


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits in an interval."""
    steps = 10.0 ** (np.ceil(np.log10(max(abs(low), abs(high), 1e-280))) - np.arange(16))
    values = np.ceil(low / steps) * steps + 0.0  # not -0
    return float(next(iter(values[values <= high]), low))

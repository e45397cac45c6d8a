"""A test statistic against its null distribution."""

from matplotlib.figure import Figure

from mtp2opt.arrays import Floats
from mtp2opt.plot.figure import Picture


def plot_null(null_distribution: Floats, statistic: float, title: str) -> Figure:
    """Draw a histogram of the resampled statistics, with a line at the observed one."""
    figure = Picture(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.hist(null_distribution, bins=50, color="grey", label="resampled under the null")
    axes.axvline(statistic, color="tab:red", linewidth=2, label="observed")
    axes.set(title=title, xlabel="G²", ylabel="resamples")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure

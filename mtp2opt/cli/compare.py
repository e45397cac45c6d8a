"""The ``compare`` commands."""

from typing import Any

import click

from mtp2opt.cli.model_options import model_options
from mtp2opt.cli.options import json_option, output_option, plot_option, table_options
from mtp2opt.cli.study_options import (
    conclude,
    entrants,
    listed,
    problem_options,
    read_problems,
    running_options,
    statement,
    write_rows,
)

_kind_option = click.option(
    "--kind",
    type=click.Choice(["size", "accuracy", "profile"]),
    default="size",
    help="The plot of runtimes: against size (default) or accuracy, or a performance profile.",
)


@click.group()
def compare() -> None:
    """Compare solvers' runtimes, or confidence bounds with the oracle."""


@compare.command()
@problem_options
@model_options
@click.option(
    "--accuracy", default=1e-5, show_default=True, help="The L1 error in p that earns a time."
)
@click.option("--repeats", default=3, show_default=True, help="The number of timed runs.")
@running_options
@output_option
@plot_option
@_kind_option
@json_option
@table_options
def runtimes(
    sources: tuple[str, ...],
    example: str | None,
    families: list[str],
    sizes: list[int],
    solvers: list[str],
    commands: tuple[str, ...],
    model: dict[str, Any],
    output: str | None,
    plot: str | None,
    kind: str,
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> int:
    """Time solvers at the same, verified accuracy.

    By default every built-in solver but cellwise runs on the bilinear suite; a --command runs
    beside auto.
    """
    from mtp2opt import harness, io

    if not (sources or example or families):
        families, sizes = ["bilinear"], sizes or [8, 16, 32, 64]
    chosen = entrants(solvers, commands)
    with io.atomic_outputs(data=output, plot=plot, inputs=[*sources, options["save"]]) as paths:
        cases, lines = read_problems(sources, example, families, sizes, reading)
        options |= statement(model)
        report = harness.compare_runtimes(cases, solvers=chosen, **options)
        _write(report, *paths, kind)
    return conclude(report, as_json, lines)


@compare.command()
@click.argument("sources", metavar="[FILE]...", nargs=-1)
@listed(
    "--distribution",
    "names",
    click.STRING,
    "NAME,…",
    "census, zipf or uniform; zipf:5000 sets the number of symbols. By default zipf,uniform.",
)
@listed("-n", "n", click.FLOAT, "N,…", "The sample sizes, by default 100,1000,10000.")
@listed("--delta", "delta", click.FLOAT, "D,…", "The probabilities of failure, by default 0.05.")
@listed(
    "--method",
    "methods",
    click.STRING,
    "NAME,…",
    "Methods of the bounds command, intervals, or known:moment and the like.",
)
@click.option("--replicates", default=1000, show_default=True, help="The number of samples.")
@click.option("--seed", "rng", default=0, show_default=True, help="The seed of the samples.")
@running_options
@output_option
@plot_option
@json_option
def bounds(
    sources: tuple[str, ...],
    names: list[str],
    output: str | None,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Measure the width and coverage of confidence bounds on known distributions.

    A FILE of symbol,count lines serves as a true distribution. The exit status is 1 if a bound
    under-covers.
    """
    from mtp2opt import harness, io

    with io.atomic_outputs(data=output, plot=plot, inputs=[*sources, options["save"]]) as paths:
        files = {source: io.read_counts(source) for source in sources}
        pmfs = {source: file.counts / file.counts.sum() for source, file in files.items()}
        options["distributions"] = pmfs | {name: name for name in names}
        report = harness.check_bounds(**{k: v for k, v in options.items() if v not in ([], {})})
        _write(report, *paths)
    return conclude(report, as_json, [file.description for file in files.values()])


@compare.command()
@click.argument("source", metavar="FILE")
@output_option
@plot_option
@_kind_option
@json_option
def show(source: str, output: str | None, plot: str | None, kind: str, as_json: bool) -> int:
    """Print, export or plot a study that --save kept, finished or not."""
    from mtp2opt import harness, io

    with io.atomic_outputs(data=output, plot=plot, inputs=[source]) as paths:
        report = harness.load(source)
        if plot and not hasattr(report, "plot"):
            raise click.UsageError("only runtimes and bounds can be plotted")
        _write(report, *paths, kind)
    return conclude(report, as_json)


def _write(report: Any, data_path: Any, plot_path: Any, kind: str = "size") -> None:
    from mtp2opt import io

    write_rows(report, data_path)
    if plot_path:
        figure = report.plot(kind) if report.kind == "runtimes" else report.plot()
        io.write_plot(plot_path, figure)

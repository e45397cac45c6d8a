"""The ``test`` command."""

from typing import Any

import click

from mtp2opt.cli.model_options import credited, source_argument
from mtp2opt.cli.options import json_option, plot_option, print_json, table_options


@click.command("test")
@source_argument("table", "TABLE")
@click.option(
    "--null",
    type=click.Choice(["independence", "mtp2"]),
    default="independence",
    help="Test independence against total positivity (default), or total positivity against "
    "no constraint.",
)
@click.option("--resamples", default=9999, show_default=True, help="How many tables to draw.")
@click.option("--seed", type=click.IntRange(min=0), help="Makes the p-value repeatable.")
@plot_option
@json_option
@table_options
def significance(
    source: str,
    null: str,
    resamples: int,
    seed: int | None,
    plot: str | None,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Test whether a table of whole counts is independent, or totally positive."""
    from mtp2opt import io, likelihood_ratio_test

    with io.atomic_outputs(plot=plot, inputs=[source]) as (_, plot_path):
        table = io.read_table(source, **reading)
        result = likelihood_ratio_test(table.values, null=null, n_resamples=resamples, rng=seed)
        if plot_path:
            io.write_plot(plot_path, result.plot())
    if as_json:
        keys = "statistic", "pvalue", "standard_error", "null", "n_resamples"
        print_json(
            {key: getattr(result, key) for key in keys} | {"read": credited(table.description)}
        )
    else:
        click.echo(f"{credited(table.description)}\n\n{result}")

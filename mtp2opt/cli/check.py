"""The ``check`` command."""

from typing import Any

import click

from mtp2opt.cli.model_options import model_options
from mtp2opt.cli.options import json_option, output_option, print_json, table_options
from mtp2opt.cli.study_options import (
    conclude,
    entrants,
    problem_options,
    read_problems,
    running_options,
    statement,
    was_given,
    write_rows,
)

_RUN_OPTIONS = {"families", "solvers", "commands", "time_limit", "workers", "scheduler", "save"}


@click.command()
@click.option("--pmf", metavar="FILE", help="Certify the answer in this file.")
@click.option("--log-pmf", metavar="FILE", help="The same, for a file of log probabilities.")
@problem_options
@model_options
@click.option("--tol", type=float, help="The certificate's tolerance; 1e-5 for outside answers.")
@running_options
@output_option
@json_option
@table_options
def check(
    pmf: str | None,
    log_pmf: str | None,
    sources: tuple[str, ...],
    example: str | None,
    families: list[str],
    sizes: list[int],
    solvers: list[str],
    commands: tuple[str, ...],
    model: dict[str, Any],
    output: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> int:
    """Cross-check solvers on a table, or certify someone else's answer.

    By default every built-in solver but cellwise runs; a --command runs beside auto. The exit
    status is 1 if an answer is wrong, or a solver fails or runs out of time.
    """
    if not (sources or example or families):
        raise click.UsageError("give a TABLE, --example or --suite")

    from mtp2opt import harness, io

    if pmf is not None or log_pmf is not None:
        for option in click.get_current_context().command.params:
            if option.name in (*_RUN_OPTIONS, "output") and was_given(option.name):
                raise click.UsageError(f"{option.opts[0]} does not apply to an answer in a file")
        if len(sources) + bool(example) != 1 or None not in (pmf, log_pmf):
            raise click.UsageError("give one table, and one of --pmf and --log-pmf")
        [case], [read] = read_problems(sources, example, families, sizes, reading)
        answer = {"pmf": pmf} if log_pmf is None else {"log_pmf": log_pmf}
        return _certify(case.table, answer, model | {"tol": options["tol"]}, read, as_json)

    chosen = entrants(solvers, commands)
    with io.atomic_outputs(data=output, inputs=[*sources, options["save"]]) as (data_path, _):
        cases, lines = read_problems(sources, example, families, sizes, reading)
        report = harness.cross_check(cases, solvers=chosen, **statement(model), **options)
        write_rows(report, data_path)
    return conclude(report, as_json, lines)


def _certify(
    counts: Any, answer: dict[str, Any], settings: dict[str, Any], read: str, as_json: bool
) -> int:
    from mtp2opt import certify
    from mtp2opt.harness.answers import read_answer
    from mtp2opt.harness.study import text_table

    [(form, source)] = answer.items()
    values: Any = read_answer(source, counts.shape)
    certificate = certify(counts, **{form: values}, **settings)
    if as_json:
        verdict = {"ok": certificate.ok, "tol": certificate.tol, "worst": certificate.worst}
        print_json({**verdict, "residuals": certificate.residuals, "read": read})
    else:
        rows = [
            [name, f"{value:.1e}", "too large" * (value > certificate.tol)]
            for name, value in certificate.residuals.items()
        ]
        table = text_table(["condition", "residual", ""], rows)
        click.echo(f"{read}\n\n{table}\n\nThe certificate {certificate}")
        if form == "pmf" and (values < 0).all():
            click.echo("Every value is negative; for log probabilities use --log-pmf.")
    return 0 if certificate.ok else 1

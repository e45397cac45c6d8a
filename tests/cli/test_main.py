import json
import os
import subprocess
import sys
from importlib.metadata import version

import click
import numpy as np
import pytest
from click.testing import CliRunner

from mtp2opt import InfeasibleError, InputError
from mtp2opt.cli import main, options
from mtp2opt.io import read_columns, read_counts, read_table


@pytest.fixture
def run(monkeypatch):
    """Run a function as a command of the program."""

    def invoke(function, *arguments, stdin=None):
        monkeypatch.setitem(main.commands, "trial", click.command("trial")(function))
        return CliRunner().invoke(main, ["trial", *arguments], input=stdin)

    return invoke


def test_version():
    assert version("mtp2opt") in CliRunner().invoke(main, ["--version"]).stdout


def test_help_loads_no_numerics():
    command = [sys.executable, "-X", "importtime", "-m", "mtp2opt", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "pandas"}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("two\nlines"), 2, "Error: two lines\n"),
        (FileNotFoundError(2, "No such file", "t.csv"), 2, "Error: t.csv: No such file\n"),
        (InfeasibleError("no solution"), 1, "Error: no solution\n"),
        (KeyboardInterrupt(), 130, "\n"),
        (click.exceptions.Exit(1), 1, ""),
    ],
)
def test_failures_are_one_line(run, error, status, message):
    def fail():
        raise error

    result = run(fail)
    assert (result.exit_code, result.stdout, result.stderr) == (status, "", message)


@pytest.mark.parametrize("arguments", [["nonsense"], ["--nonsense"]])
def test_usage_errors_are_one_line(arguments):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "nonsense" in result.stderr


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mtp2opt", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("decorator", "reader", "arguments", "stdin", "expected"),
    [
        (options.table_options, read_table, [], ",a,b\nr,1,2", "1×2 table"),
        (options.table_options, read_table, ["--header", "--index"], "0,1\n2,3", "1×1 table"),
        (options.table_options, read_table, ["--row-order", 'b, "a,c"'], '"a,c",1,5', "'b', 'a,c'"),
        (options.sample_options, read_columns, ["--delimiter", ":"], "x:y\n1:2", "'x', 'y'"),
        (options.count_options, read_counts, ["--counts"], "3\n4", "7 observations"),
        (options.count_options, read_counts, ["--raw"], "3\n4", "2 observations"),
    ],
)
def test_reading_options_reach_their_reader(run, decorator, reader, arguments, stdin, expected):
    result = run(
        decorator(lambda reading: click.echo(reader("-", **reading))), *arguments, stdin=stdin
    )
    assert expected in result.stdout


def test_json_is_strict(capsys):
    options.print_json(
        {"a": np.array([[0.1, -np.inf]]), "b": {1: (np.int64(2), np.True_)}, "c": np.float32("nan")}
    )
    expected = {"a": [[0.1, None]], "b": {"1": [2, True]}, "c": None}
    assert json.loads(capsys.readouterr().out) == expected

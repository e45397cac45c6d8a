import json
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from mtp2opt.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_text(",low,mid,high\nyoung,1,3,0\nold,3,1,2\n")
    return path  # the fit is .2, .2, 0 over .2, .2, .2


def test_cross_check():
    result = run("--example", "glass", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (0, True)
    assert {"dykstra", "clarabel"} <= {row["solver"] for row in report["rows"]}


def test_a_suite_keeps_its_estimators(tmp_path):
    result = run("--suite", "variants", "--solver", "knots,interior", "-o", tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv").set_index(["problem", "solver"])["verdict"]
    assert result.exit_code == 0
    assert rows["box"].tolist() == ["skipped", "passed"]


@pytest.mark.parametrize(("answer", "status"), [(".2,.2,0\n.2,.2,.2", 0), (".1,.3,0\n.3,.1,.2", 1)])
def test_an_outside_command(table, answer, status):
    result = run(table, "--command", shlex.join([sys.executable, "-c", f"print({answer!r})"]))
    assert result.exit_code == status
    assert ("FAILED: 1 of 2" if status else "OK: 2 of 2") in result.stdout


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (".2,.2,0\n.2,.2,.2", 0),
        (".2 .2 -1e-12\n.2 .2 .2", 0),
        ("0,2;0,2;0\n0,2;0,2;0,2", 0),
        ('"","V1","V2","V3"\n"1",.2,.2,0\n"2",.2,.2,.2', 0),
        ("0,1,2\n.2,.2,0\n.2,.2,.2", 0),
        (".1,.3,0\n.3,.1,.2", 1),
        ("2,2,0\n2,2,2", 1),
        (".2,.2,NA\n.2,.2,.2", 1),
        (".2,.3,-.1\n.2,.2,.2", 1),
        (".2,.2\n.2,.2\n0,.2", 2),
        (".1,.1,.1\n.2,.2,0\n.2,.2,.2", 2),
        (".2,.2,x\n.2,.2,.2", 2),
        ("", 2),
    ],
)
def test_certify(table, tmp_path, answer, status):
    (tmp_path / "pmf.csv").write_text(answer)
    result = run(table, "--pmf", tmp_path / "pmf.csv", "--json")
    assert result.exit_code == status
    assert status == 2 or json.loads(result.stdout)["ok"] == (status == 0)


@pytest.mark.parametrize("name", ["fit.csv", "fit.tsv", "fit.xlsx", "fit.npy"])
def test_what_fit_writes_passes(table, tmp_path, name):
    model = ["--estimator", "floor", "--floor", "0.05"]
    CliRunner().invoke(main, ["fit", str(table), *model, "-o", str(tmp_path / name)])
    assert run(table, "--pmf", tmp_path / name, *model).exit_code == 0
    assert run(table, "--pmf", tmp_path / name).exit_code == 1


@pytest.mark.parametrize("name", ["fit.csv", "fit.xlsx"])
@pytest.mark.parametrize(
    "text",
    [
        ",0.1,0.5\n-1,1,3\n0,3,1\n",
        '"0.1","0.5"\n3,1\n1,3\n',
        '"0.1",3,1\n"0.5",1,3\n',
        'a,"two\nlines",b\nx,1,3\ny,3,1\n',
    ],
)
def test_what_fit_writes_passes_whatever_its_labels(table, tmp_path, text, name):
    table.write_text(text)
    CliRunner().invoke(main, ["fit", str(table), "-o", str(tmp_path / name)])
    assert run(table, "--pmf", tmp_path / name).exit_code == 0


def test_log_probabilities(table, tmp_path):
    np.savetxt(path := tmp_path / "log.csv", np.where([[1, 1, 0], [1, 1, 1]], np.log(0.2), -np.inf))
    assert run(table, "--log-pmf", path).exit_code == 0
    mistaken = run(table, "--pmf", path)
    assert mistaken.exit_code == 1
    assert "use --log-pmf" in mistaken.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--solver", "mosek"], "unknown solver"),
        (["--command", "'open"], "cannot read the command"),
        (["--pmf", "a", "--solver", "ecos"], "--solver does not apply"),
        (["--pmf", "a", "--log-pmf", "b"], "one of --pmf and --log-pmf"),
        (["--sizes", "3"], "needs --suite"),
        (["--time-limit", "0"], "time_limit must be"),
    ],
)
def test_bad_input(table, arguments, message):
    result = run(table, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_input_is_never_overwritten(table):
    content = table.read_text()
    assert [run(table, option, table).exit_code for option in ("--save", "--output")] == [2, 2]
    assert table.read_text() == content


def test_the_saved_study_is_never_overwritten(table, tmp_path):
    result = run(table, "--save", tmp_path / "rows.csv", "-o", tmp_path / "rows.csv")
    assert result.exit_code == 2
    assert "cannot write" in result.stderr


def test_a_failure_is_located_in_words_and_drawn(table, tmp_path):
    (answer := tmp_path / "answer.csv").write_text(".1,.3,0\n.3,.1,.2")
    result = run(table, "--pmf", answer, "--plot", tmp_path / "map.svg")
    assert result.exit_code == 1
    assert "is violated, most at cell (0, 0), labelled ('young', 'low')" in result.stdout
    assert "young" in (tmp_path / "map.svg").read_text()
    assert json.loads(run(table, "--pmf", answer, "--json").stdout)["where"] == [0, 0]
    assert run(table, "--solver", "knots", "--plot", tmp_path / "answer.svg").exit_code == 0
    assert "Answer less optimum" in (tmp_path / "answer.svg").read_text()

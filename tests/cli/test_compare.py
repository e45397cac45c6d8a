import json

import pandas as pd
import pytest
from click.testing import CliRunner

from mtp2opt.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)])


def test_runtimes_are_saved_and_shown_again(tmp_path):
    saved, plot = tmp_path / "study.jsonl", tmp_path / "profile.png"
    study = ["runtimes", "--suite", "sparse", "--sizes", "4,6", "--solver", "dykstra,knots"]
    first = run(*study, "--save", saved)
    assert first.exit_code == 0
    assert run("show", saved, "--plot", plot, "--kind", "profile").stdout == first.stdout
    assert plot.read_bytes().startswith(b"\x89PNG")
    rows = json.loads(run(*study, "--save", saved, "--json").stdout)["rows"]
    assert [row["cells"] for row in rows if row["seconds"] > 0] == [16, 16, 36, 36]
    changed = run(*study, "--save", saved, "--accuracy", 1e-3)
    assert changed.exit_code == 2
    assert "different settings (accuracy)" in changed.stderr


def test_a_broken_command_fails(tmp_path):
    result = run("runtimes", "--example", "glass", "--command", tmp_path / "absent")
    assert result.exit_code == 1
    assert "there is no program" in result.stdout


def test_bounds(tmp_path):
    (words := tmp_path / "words.csv").write_text("word,count\nyes,5\nno,5\n")
    settings = ["-n", "1e2", "--method", "mcdiarmid", "--replicates", 50]
    result = run("bounds", words, "--distribution", "zipf", *settings, "-o", tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert result.exit_code == 0
    assert rows["radius"].tolist() == pytest.approx([0.2223873415] * 2)
    assert rows["oracle"].tolist() == pytest.approx([0.1, 0.08625], rel=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        ["bounds", "--delta", "0.95"],
        ["bounds", "-n", "many"],
        ["bounds", "--replicates", "0"],
        ["runtimes", "--suite", "nothing"],
        ["runtimes", "--sizes", "1000000"],
        ["runtimes", "--plot", "times.txt"],
        ["show", __file__],
    ],
)
def test_bad_input(arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mtp2opt as mt
from mtp2opt.cli import main

TABLE = [[30, 10, 5], [10, 25, 12], [4, 11, 35]]
LEVELS = ["low", "medium", "high"]
CELLS = [(f"{2 * i},{LEVELS[j]}", n) for (i, j), n in np.ndenumerate(TABLE)]
OBSERVATIONS = "note,dose,pain\n" + "".join(f"-,{cell}\n" * n for cell, n in CELLS[::-1])
LONG = "cases,dose,pain,year\n" + "".join(f"{n},{cell},2020\n" for cell, n in CELLS)
ALPHABETICAL = pd.DataFrame(TABLE, LEVELS, LEVELS).sort_index().sort_index(axis=1).to_csv()
INPUTS = [
    (OBSERVATIONS, "--columns dose,pain"),
    (LONG, "--columns 2,3 --weights cases"),
    (ALPHABETICAL, "--row-order low,medium,high --column-order low,medium,high"),
]


def run(line, text):
    return CliRunner().invoke(main, line.split(), input=text)


@pytest.mark.parametrize(("text", "options"), INPUTS, ids=["observations", "long", "wide"])
def test_every_command_on_tables_asks_and_then_reads_the_table(text, options, tmp_path):
    for command in "fit", "test", "check":
        refusal = run(f"{command} -", text)
        assert (refusal.exit_code, refusal.stdout) == (2, "")
        assert options.split()[0] in refusal.stderr
    pmf = mt.fit_table(TABLE).pmf
    np.testing.assert_array_equal(
        json.loads(run(f"fit - --json {options}", text).stdout)["pmf"], pmf
    )
    found = json.loads(run(f"test - --json --resamples 9 {options}", text).stdout)
    assert found["statistic"] == mt.likelihood_ratio_test(TABLE, n_resamples=9).statistic
    np.save(tmp_path / "pmf.npy", pmf)
    assert run(f"check - --pmf {tmp_path / 'pmf.npy'} {options}", text).exit_code == 0


def test_as_given():
    found = run("fit - --json --row-order given --column-order given", ALPHABETICAL)
    assert json.loads(found.stdout)["row_labels"] == sorted(LEVELS)


def test_a_doubtful_column_of_counts_is_asked_about():
    assert "--weights" in run("fit - --columns dose,pain", LONG).stderr
    assert "total 9" in run("fit - --columns dose,pain --weights none", LONG).stdout


@pytest.mark.parametrize("day", ["2024-01-0{}", "0{}/01/2024"])
def test_dates_are_called_dates(day):
    text = "day,y\n" + "".join(f"{day.format(k)},{k}\n" for k in (1, 2, 3))
    assert "x holds dates" in run("samples -", text).stderr

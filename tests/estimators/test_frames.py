"""Every function that takes a table reads a DataFrame by the same rules."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import mtp2opt as mt
from mtp2opt.cli import main

TABLE = np.array([[30, 10, 5], [10, 25, 12], [4, 11, 35]])
LEVELS = ["low", "medium", "high"]
ORDERS = {"row_order": LEVELS, "column_order": LEVELS}
LINES = pd.DataFrame(
    [(LEVELS[i], LEVELS[j]) for (i, j), n in np.ndenumerate(TABLE) for _ in range(n)],
    columns=["a", "b"],
)
CROSSTAB = pd.crosstab(LINES.a, LINES.b, margins=True)
FUNCTIONS = {
    "fit_table": lambda table, **layout: mt.fit_table(table, **layout).pmf,
    "certify": lambda table, **layout: mt.certify(table, mt.fit_table(TABLE).pmf, **layout).ok,
    "cvxpy_model": lambda table, **layout: mt.cvxpy_model(table, **layout).log_pmf.shape,
    "test": lambda table, **layout: (
        mt.likelihood_ratio_test(table, null="mtp2", n_resamples=99, rng=0, **layout).pvalue
    ),
    "project": lambda table, **layout: mt.project(table, **layout).matrix,
    "certify_projection": lambda table, **layout: (
        mt.certify_projection(table, mt.project(TABLE).matrix, **layout).ok
    ),
    "Case": lambda table, **layout: mt.harness.Case("t", table, **layout).table,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_an_alphabetical_crosstab_with_margins(function):
    with pytest.raises(mt.InputError, match="row_order"):
        function(CROSSTAB)
    np.testing.assert_array_equal(function(CROSSTAB, **ORDERS), function(TABLE))
    np.testing.assert_array_equal(function(mt.crosstab(LINES, ["a", "b"])), function(TABLE))


def test_cross_check_takes_the_order():
    assert mt.harness.cross_check(CROSSTAB, solvers=["dykstra"], **ORDERS).ok


def test_results_say_what_was_left_out():
    test = mt.likelihood_ratio_test(CROSSTAB, null="mtp2", n_resamples=999, rng=0, **ORDERS)
    assert test.pvalue > 0.95
    for result in test, mt.fit_table(CROSSTAB, **ORDERS), mt.project(CROSSTAB, **ORDERS):
        assert "row 'All' left out" in repr(result)


def test_a_pivot_of_polars_keeps_its_labels():
    lines = pl.DataFrame(LINES.to_dict("list")).with_columns(one=1)
    fit = mt.fit_table(lines.pivot("b", index="a", values="one", aggregate_function="len"))
    np.testing.assert_array_equal(fit.counts, TABLE)
    assert [side.tolist() for side in fit.to_frame().axes] == [LEVELS, LEVELS]
    assert [tick.get_text() for tick in fit.plot().axes[0].get_yticklabels()] == LEVELS


def test_answers_and_weights_are_matched_by_label(tmp_path):
    answer = mt.fit_table(CROSSTAB, **ORDERS).to_frame().sort_index()
    assert mt.certify(CROSSTAB, answer, **ORDERS).ok
    assert not mt.certify(CROSSTAB, answer.to_numpy(), **ORDERS).ok

    pd.DataFrame(TABLE, LEVELS, LEVELS).to_csv(counts := tmp_path / "counts.csv")
    answer.to_csv(pmf := tmp_path / "pmf.csv")
    assert CliRunner().invoke(main, ["check", str(counts), "--pmf", str(pmf)]).exit_code == 0

    found = mt.project(-CROSSTAB, CROSSTAB, **ORDERS).matrix
    np.testing.assert_array_equal(found, mt.project(-TABLE, TABLE).matrix)
    with pytest.raises(mt.InputError, match="rearranged"):
        mt.project(CROSSTAB, TABLE, **ORDERS)


def test_a_plain_fit_loads_no_library_of_frames():
    code = "import sys, mtp2opt; mtp2opt.fit_table([[4, 1], [1, 4]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"pandas", "polars"} & set(loaded.split())


def test_bounds_follow_their_labels_or_are_refused_when_the_table_is_rearranged():
    labels = ["10", "2", "5"]
    frame = pd.DataFrame([[35, 4, 11], [5, 30, 10], [12, 10, 25]], labels, labels)
    lower = 0.0 * frame
    lower.loc["10", "2"] = 0.3
    fit = mt.fit_table(frame, constraints=[mt.CellBounds(lower)])
    assert fit.to_frame().loc["10", "2"] == pytest.approx(0.3)
    assert mt.certify(fit).ok
    for by_position in mt.CellBounds(lower.to_numpy()), mt.Linear(np.eye(1, 9), upper=-1):
        with pytest.raises(mt.InputError, match=r"rearranged .* goes by position"):
            mt.fit_table(frame, constraints=[by_position])


def test_a_mistyped_option_is_named():
    with pytest.raises(TypeError, match=r"^unexpected keyword argument 'constraint'"):
        mt.fit_table([[1, 2]], constraint=[])

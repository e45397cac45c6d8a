import io
import time

import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.harness import compare_runtimes

TABLES = {"small": [[1, 3], [3, 1]], "wide": [[1, 2, 3], [3, 2, 1]]}  # both fits are uniform


@pytest.fixture(scope="module")
def report():
    def uniform(counts):
        return np.full(counts.shape, 1 / counts.size)

    def slow(counts):
        time.sleep(0.02)
        return uniform(counts)

    def tunable(counts, tol=1):
        return uniform(counts) * (1 + tol / 2)

    def flaky(counts):
        np.calls = getattr(np, "calls", 0) + 1  # state that outlives one call
        return uniform(counts) * (2 if np.calls % 3 == 2 else 1)

    def hangs_when_wide(counts):
        time.sleep(60 * (counts.size > 4))
        return uniform(counts)

    solvers = [slow, tunable, flaky, hangs_when_wide, "clarabel"]
    solvers = {getattr(solver, "__name__", solver): solver for solver in solvers}
    solvers["_$raw"] = lambda counts: counts / counts.sum()
    return compare_runtimes(TABLES, solvers=solvers, repeats=2, accuracy=1e-4, time_limit=1)


def test_only_a_right_answer_earns_a_time(report):
    rows = report.to_frame().query("problem == 'wide'").set_index("solver")
    assert rows["verdict"].to_dict() == {
        "slow": "reached",
        "tunable": "reached",
        "flaky": "inaccurate",
        "hangs_when_wide": "timeout",
        "clarabel": "reached",
        "_$raw": "inaccurate",
    }
    assert (rows["seconds"].notna() == (rows["verdict"] == "reached")).all()
    assert rows.loc["slow", "fastest"] >= 0.02
    assert rows.loc["_$raw", "distance"] == pytest.approx(1 / 3)
    assert "timeout" in repr(report)


def test_a_solver_is_tightened_until_it_is_accurate(report):
    tried = report.settings_frame().query("problem == 'small' and solver == 'tunable'")
    assert tried["setting"].tolist() == ["1e-02", "1e-03", "1e-04"]
    assert tried["distance"].tolist() == pytest.approx([5e-3, 5e-4, 5e-5], rel=1e-3)


def test_building_and_solving_are_apart(report):
    row = next(row for row in report.records() if row["solver"] == "clarabel")
    assert min(row["build_seconds"], row["solve_seconds"]) > 0
    assert row["build_seconds"] + row["solve_seconds"] == pytest.approx(row["seconds"])
    assert report.machine["numpy"] == np.__version__
    assert f"numpy {np.__version__}" in row["machine"]


def test_compilation_is_apart():
    def jitted(counts):
        import numba

        return numba.njit(lambda x: x / 4)(1.0) * np.ones((2, 2))

    [row] = compare_runtimes(TABLES["small"], solvers=jitted, repeats=1).records()
    assert row["verdict"] == "reached"
    assert row["compile_seconds"] > 0


def test_profile_ratios(report):
    ratios, times = report.ratios(), report.to_frame().query("problem == 'small'")["seconds"]
    assert ratios["slow"][0] == pytest.approx(times.iloc[0] / times.min())
    assert np.isinf(ratios["hangs_when_wide"]).tolist() == [False, True]
    assert np.min(list(ratios.values()), axis=0).tolist() == [1, 1]


@pytest.mark.parametrize("kind", ["size", "accuracy", "profile"])
def test_plots_keep_names_as_text(report, kind):
    figure = report.plot(kind)
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].get_texts()][-1] == "_$raw"


def test_an_infeasible_problem_earns_no_time():
    report = compare_runtimes([[1, 9], [9, 1]], estimator="box", solvers="dykstra")
    assert [row["verdict"] for row in report.records()] == ["infeasible"]
    assert not report.ok
    for kind in "size", "accuracy", "profile":
        report.plot(kind).savefig(io.BytesIO())


@pytest.mark.parametrize("arguments", [{"accuracy": 1e-12}, {"accuracy": 0}, {"repeats": 0}])
def test_bad_input(arguments):
    with pytest.raises(mt.InputError, match=next(iter(arguments))):
        compare_runtimes(TABLES, **arguments)

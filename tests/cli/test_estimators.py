import json

import numpy as np
import pytest
from click.testing import CliRunner

import mtp2opt as mt
from mtp2opt import io
from mtp2opt.cli import main

GEYSER = mt.datasets.load("old_faithful")


def run(line, *more, **options):
    return CliRunner().invoke(main, [*line.split(), *map(str, more)], **options)


def answer(line, *more, **options):
    return json.loads(run(line, *more, "--json", **options).stdout)


def test_fit_summary():
    lines = run("fit --example galton").stdout.splitlines()
    assert "Galton (1886)" in lines[0]
    for text in "11 x 14, total 928", "-3853.478", "71.1838", "33 of 130", "passed":
        assert any(text in line for line in lines)


def test_fit_saves_labels_and_a_picture(tmp_path):
    source, output, picture = (tmp_path / name for name in ("in.csv", "out.csv", "fit.png"))
    source.write_text(";no;yes;Total\n=young;1;3;4\nold;3;1;4\n")
    found = answer("fit", source, "--output", output, "--plot", picture)
    assert found["log_likelihood"] == pytest.approx(8 * np.log(0.25))
    saved = io.read_table(output)
    assert saved.values.tolist() == found["pmf"]
    assert (saved.row_labels, saved.column_labels) == (("=young", "old"), ("no", "yes"))
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("-c none", {"constraints": []}),
        ("--estimator box --solver cellwise", {"estimator": "box"}),
        ("--estimator floor --floor 0.01", {"estimator": "floor", "floor": 0.01}),
        ("-c reverse-regular", {"constraints": [mt.ReverseRegular()]}),
        ("-c log-odds:lower=0,upper=0.2", {"constraints": [mt.LogOddsBounds(0, 0.2)]}),
        ("-c monotone:axis=0,increasing=no", {"constraints": [mt.Monotone(0, increasing=False)]}),
        (
            "-c symmetric -c log-concave:axis=1 -c cells:upper=0.1",
            {"constraints": [mt.Symmetric(), mt.LogConcave(1), mt.CellBounds(upper=0.1)]},
        ),
    ],
)
def test_options_mean_what_they_do_in_python(words, options):
    expected = mt.fit_table(mt.datasets.load("glass"), **options).pmf
    np.testing.assert_allclose(answer(f"fit --example glass {words}")["pmf"], expected, atol=1e-8)


def test_samples(tmp_path):
    joint, output = mt.fit_samples(GEYSER["eruptions"], GEYSER["waiting"]), tmp_path / "q.csv"
    line = "samples --example old_faithful --x eruptions --y waiting --quantiles 0.2,0.8"
    found = answer(line, "--given", "2,4", "--output", output, "--plot", tmp_path / "q.svg")
    expected = joint.quantile([[0.2], [0.8]], given=[2, 4])
    assert found["quantiles"] == expected.tolist()
    np.testing.assert_array_equal(io.read_columns(output).arrays, [[2, 4], *expected])
    assert "Quantiles of waiting" in run(line).stdout


def test_samples_of_ordered_text_with_weights():
    text = "dose,pain,n\nhigh,bad,3\nlow,mild,2\nlow,bad,1\n"
    line = "samples - --x dose --y pain --weights n --quantiles 0.5 --x-order low,high"
    assert answer(line, "--y-order", "mild,bad", input=text)["quantiles"] == [["mild", "bad"]]
    assert "--y-order" in run(line, input=text).stderr


def test_density(tmp_path):
    line, output = (
        "density --example old_faithful --bins 4,6 --range 1,6,40,100",
        tmp_path / "d.csv",
    )
    found = answer(line, "--output", output, "--plot", tmp_path / "d.pdf")
    expected = mt.fit_density(*GEYSER.to_numpy().T, bins=(4, 6), range=((1, 6), (40, 100)))
    assert found["pmf"] == expected.pmf.tolist()
    np.testing.assert_array_equal(
        io.read_columns(output, "density").arrays[0], expected.heights.flat
    )


def test_significance(tmp_path):
    found = answer("test --example gilby --null mtp2 --resamples 99 --plot", tmp_path / "t.png")
    assert (found["statistic"], found["pvalue"]) == (pytest.approx(164.189792), 0.01)


@pytest.mark.parametrize(
    ("line", "text", "status", "message"),
    [
        ("fit -", "1,2\n3,-4\n", 2, "negative"),
        ("fit -", "0,0\n0,0\n", 2, "all zeros"),
        ("fit - --solver mosek", "1,2\n3,4\n", 2, "unknown solver"),
        ("fit - -c concave", "1,2\n3,4\n", 2, "unknown 'concave'"),
        ("fit - -c log-concave", "1,2\n3,4\n", 2, "missing or wrong setting"),
        ("fit - -c cells:lower=1,upper=0", "1,2\n3,4\n", 2, "above its upper bound"),
        ("fit", "", 2, "either a TABLE or --example"),
        ("fit --example gilby --estimator box", "", 1, "no solution"),
        ("fit --example galton --max-iter 1", "", 1, "FAILED"),
        ("test -", "1,2\n3,4.5\n", 2, "whole number"),
        ("density --example old_faithful --bins many", "", 2, "not a valid integer"),
        ("samples --example old_faithful --quantiles 50", "", 2, "between 0 and 1"),
    ],
)
def test_failure_is_one_line_and_leaves_no_file(line, text, status, message, tmp_path):
    result = run(line, "--plot", tmp_path / "out.png", input=text)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_column_named_like_a_quantile_is_not_overwritten():
    lines = run("samples - --quantiles 0.5", input="q0.5,y\n1,10\n2,20\n").stdout.splitlines()
    assert [line.split() for line in lines[-2:]] == [["1.0", "10.0"], ["2.0", "20.0"]]

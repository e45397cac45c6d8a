import csv
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

from mtp2opt import InputError
from mtp2opt.io import atomic_outputs, read_columns, read_table, write_columns, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)"]
LABELS = [*FORMULAS, "1", "2", "007", "-1", "1.5", "1,5", "NA", "n", "count", "'=x", "'a", "é"]
LABELS += ["<5", "#1", "a;b", 'say "so"', "two\nlines", "a, b", "# no", "x y z"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_a_written_pmf_reads_back_exactly(tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"fit{suffix}"
    for _ in range(40 if suffix == ".xlsx" else 400):
        shape = rng.integers(1, 6, size=2)
        weights = rng.integers(3, size=shape) * 10.0 ** rng.choice([0, 0, -200], size=shape) + (
            np.eye(*shape)
        )
        pmf = weights / weights.sum()
        rows, columns = (
            tuple(rng.choice(LABELS, size, replace=False).tolist()) if rng.random() < 0.7 else None
            for size in shape
        )
        write_table(path, pmf, row_labels=rows, column_labels=columns)
        table = read_table(path, row_order=rows, column_order=columns)
        assert (table.row_labels, table.column_labels) == (rows, columns)
        np.testing.assert_array_equal(table.values, pmf)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".npy"])
def test_written_columns_read_back_exactly(tmp_path, suffix):
    columns = {"symbol": ["=A1", "b", "007"], "p": [0.1 + 0.2, 1 / 3, 5e-324]}
    write_columns(path := tmp_path / f"out{suffix}", columns)
    found = read_columns(path)
    assert dict(zip(found.names, (a.tolist() for a in found.arrays), strict=True)) == columns


def test_labels_are_never_formulas(tmp_path):
    for name in ("out.csv", "out.xlsx"):
        write_table(tmp_path / name, np.eye(4), row_labels=FORMULAS, column_labels=FORMULAS)
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[1:] == [row[0] for row in rows] == ["'" + label for label in FORMULAS]
    page = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    for cells in (page[1][1:], page["A"][1:]):
        assert [(cell.value, cell.data_type) for cell in cells] == [(f, "s") for f in FORMULAS]


def test_a_failed_run_changes_nothing(tmp_path):
    (old := tmp_path / "fit.csv").write_text("old")

    def run():
        with atomic_outputs(data=old, plot=tmp_path / "fit.png") as (data, plot):
            write_table(data, [[1.0]])
            plot.write_bytes(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run()
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


def test_a_good_run_writes_through_links_and_keeps_permissions(tmp_path):
    (old := tmp_path / "old.csv").touch(mode=0o600)
    (link := tmp_path / "link.csv").symlink_to(old)
    with atomic_outputs(data=link, plot=tmp_path / "fit.png") as (data, plot):
        write_table(data, [[1.0]])
        plot.write_bytes(b"whole")
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("1.0\n", 0o600)
    assert {path.name for path in tmp_path.iterdir()} == {"old.csv", "link.csv", "fit.png"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data.csv", "is the input"),
        ("soft.csv", "is the input"),
        ("hard.csv", "is the input"),
        ("absent/fit.csv", "folder does not exist"),
        ("fit.png", "must end in .csv"),
        ("folder.csv", "not a regular file"),
    ],
)
def test_a_wrong_output_is_refused_before_the_work(tmp_path, saved, name, message):
    source = saved("1,2")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=message):
        atomic_outputs(data=tmp_path / name, inputs=[None, source]).__enter__()


def test_redirected_standard_input_is_an_input_too(saved, monkeypatch):
    with (source := saved("1,2")).open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(InputError, match="is the input"):
            atomic_outputs(data=source, inputs=["-"]).__enter__()


def test_a_new_output_has_ordinary_permissions(tmp_path):
    (ordinary := tmp_path / "ordinary").touch()
    with atomic_outputs(data=tmp_path / "fit.csv") as (data, _):
        assert data.parent == tmp_path.resolve()  # so on Windows it inherits the folder's access
        write_table(data, [[1.0]])
    assert (tmp_path / "fit.csv").stat().st_mode == ordinary.stat().st_mode


@pytest.mark.skipif(sys.platform == "win32", reason="has no limit on a file's size")
@pytest.mark.parametrize("name", ["fit.csv", "fit.npy", "fit.xlsx"])
def test_a_failed_write_names_the_file(tmp_path, name):
    code = (
        "import resource, sys, numpy; from mtp2opt import io\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "try:\n"
        "    with io.atomic_outputs(data=sys.argv[1]) as (path, _):\n"
        "        io.write_table(path, numpy.eye(99))\n"
        "except OSError as error: print(error.filename)"
    )
    command = [sys.executable, "-B", "-c", code, tmp_path / name]
    assert subprocess.check_output(command, text=True).strip() == str(tmp_path / name)
    assert not list(tmp_path.iterdir())

"""The rules are the same whatever holds the table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mtp2opt import InputError
from mtp2opt.io import read_table
from mtp2opt.labelled.frames import as_table

TABLE = [[30, 10, 5], [10, 25, 12], [4, 11, 35]]
COLUMNS = ["q1", "q2", "q3"]


def long(frame):
    return frame.rename_axis(index="a", columns="b").stack().rename("n").reset_index()


def polars(frame):
    return pl.DataFrame({str(name): column.tolist() for name, column in frame.items()})


def saved(frame, path, **options):
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, **options)
    return path


FORMS = {
    "wide file": lambda frame, folder: saved(frame, folder / "t.csv"),
    "workbook": lambda frame, folder: saved(frame, folder / "t.xlsx"),
    "long file": lambda frame, folder: saved(long(frame), folder / "t.csv", index=False),
    "pandas": lambda frame, _: frame,
    "long pandas": lambda frame, _: long(frame),
    "polars": lambda frame, _: polars(frame.reset_index(names="")),
    "long polars": lambda frame, _: polars(long(frame)),
}


@pytest.fixture(params=FORMS)
def read(request, tmp_path):
    """Put a DataFrame in one of the forms, and read its values back."""

    def read(frame, **options):
        table = FORMS[request.param](frame, tmp_path)
        reader = read_table if isinstance(table, type(tmp_path)) else as_table
        return reader(table, **options).values.tolist()

    return read


@pytest.mark.parametrize(
    "rows",
    [
        ["A", "B", "C"],
        ["A (high)", "B", "C (low)"],
        ["q9", "q10", "q11"],
        ["low", "medium", "high"],
        ["cold", "tepid", "boiling"],
        ["<5", "5-9", "10+"],
        ["2019", "2020", "2021"],
        ["stage I", "stage II", "stage III"],
    ],
    ids=" ".join,
)
def test_clean_labels_need_no_option(read, rows):
    assert read(pd.DataFrame(TABLE, rows, COLUMNS)) == TABLE


@pytest.mark.parametrize("rows", [["2", "5", "10"], ["1-5", "6-10", "11+"], ["q8", "q9", "q10"]])
def test_numbers_sorted_as_text_are_put_back(read, rows):
    assert read(pd.DataFrame(TABLE, rows, COLUMNS).sort_index()) == TABLE


@pytest.mark.parametrize("rows", [["low", "medium", "high"], ["cold", "tepid", "boiling"]])
def test_alphabetical_words_are_asked_about(read, rows):
    frame = pd.DataFrame(TABLE, rows, COLUMNS).sort_index()
    with pytest.raises(InputError, match=r"alphabetical.*--row-order.*row_order="):
        read(frame)
    assert read(frame, row_order=rows) == TABLE
    assert read(frame, row_order="given") == frame.to_numpy().tolist()


def test_totals_and_missing_levels_are_left_out(read):
    frame = pd.DataFrame([*TABLE, [1, 2, 3]], ["A", "B", "C", "NA"], COLUMNS)
    frame["Total"] = frame.sum(axis=1)
    frame.loc["All"] = frame.sum()
    assert read(frame) == TABLE
    kept = read(frame, row_order=["NA", "A", "B", "C"])
    assert kept == [[1, 2, 3], *TABLE]


def test_an_order_may_add_a_level_but_not_lose_one(read):
    frame = pd.DataFrame(TABLE, ["A", "B", "D"], COLUMNS)
    assert read(frame, row_order=list("ABCD")) == [*TABLE[:2], [0, 0, 0], TABLE[2]]
    with pytest.raises(InputError, match="the row 'D' is not in --row-order"):
        read(frame, row_order=list("AB"))
    with pytest.raises(InputError, match="each label once"):
        read(frame, row_order=list("ABBD"))


def test_a_level_off_the_scale_is_asked_about(read):
    frame = pd.DataFrame([*TABLE, [1, 2, 3]], ["low", "mid", "high", "unknown"], COLUMNS)
    with pytest.raises(InputError, match="'unknown' may have no place"):
        read(frame)
    assert read(frame, row_order=["low", "mid", "high"]) == TABLE


@pytest.mark.parametrize("form", ["long file", "long pandas"])
def test_lines_in_any_order_give_the_table(form, tmp_path):
    sides = [[1, 2, 10, 20], ["none", "low", "medium", "high"], ["<5", "5-9", "10-19", "20+"]]
    for rng in map(np.random.default_rng, range(60)):
        rows, columns = (sides[rng.integers(3)][: rng.integers(2, 5)] for _ in "ab")
        counts = rng.poisson(30, (len(rows), len(columns)))
        lines = long(pd.DataFrame(counts, rows, columns)).sample(frac=1, random_state=rng)
        if form == "long file":
            found = read_table(saved(lines, tmp_path / "t.csv", index=False))
        else:
            found = as_table(lines)
        assert found.values.tolist() == counts.tolist()


def test_lines_sorted_by_count_show_no_order():
    rows, counts = ["cold", "tepid", "boiling"], np.outer([100, 1, 10], [3, 2, 1])
    lines = long(pd.DataFrame(counts, rows, COLUMNS)).sort_values("n", ascending=False)
    with pytest.raises(InputError, match="no single order"):
        as_table(lines)
    assert as_table(lines, row_order=rows).values.tolist() == counts.tolist()


@pytest.mark.parametrize(
    "counts", [[[1, 2, 3], [2, 5, 6], [3, 7, 9]], [[1, 1, 4], [1, 2, 3], [2, 1, 1], [2, 2, 9]]]
)
def test_an_array_is_always_plain_counts(counts, tmp_path):
    np.save(tmp_path / "t.npy", counts)
    for table in as_table(counts), as_table(np.array(counts)), read_table(tmp_path / "t.npy"):
        assert table.values.tolist() == counts


def test_a_table_without_labels_is_ordered_by_position(tmp_path):
    np.save(tmp_path / "t.npy", TABLE)
    assert read_table(tmp_path / "t.npy", row_order=["3", "2", "1"]).values.tolist() == TABLE[::-1]
    assert as_table(TABLE, row_order=[2, 1, 0]).values.tolist() == TABLE[::-1]
    assert as_table(TABLE, row_order="given").values.tolist() == TABLE
    with pytest.raises(InputError, match="positions"):
        as_table(TABLE, row_order=["low", "mid", "high"])

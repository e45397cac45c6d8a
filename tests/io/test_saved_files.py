"""Files that are easy to misread. Each gives the right result, or names an option that does."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from mtp2opt import InputError
from mtp2opt.io import read_columns, read_counts, read_table

DATA = Path(__file__).with_name("data")
TABLE = [[30, 10, 5], [10, 25, 12], [4, 11, 35]]
LEVELS = ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("ranges_in_text_order.csv", "rows put in the order '1-5', '6-10', '11+'"),
        ("missing_category.csv", "row 'NA' left out, with a count of 10"),
        ("long_row_numbers.csv", "counts in 'Freq'"),
        ("printed_crosstab.txt", "rows 'low', 'mid', 'top'"),
        ("two_header_rows.csv", "columns '1', '2', '3'"),
    ],
)
def test_one_plausible_reading_is_taken(name, note):
    table = read_table(DATA / name)
    assert table.values.tolist() == TABLE
    assert note in table.description


@pytest.mark.parametrize(
    ("name", "question", "options"),
    [
        ("alphabetical.csv", "--row-order", {"row_order": LEVELS, "column_order": LEVELS}),
        ("numeric_headings_in_text_order.csv", "--header", {"header": True}),
        ("years_as_header.csv", "--header", {"header": True}),
        ("pandas_header.csv", "--header", {"header": True}),
        ("zero_in_corner.csv", "--header.*--index", {"header": True, "index": True}),
        ("unlabelled_totals.csv", "--totals", {"totals": True}),
        ("long_no_header.csv", "--long", {"long": True}),
        ("long_no_header.csv", "--columns", {"columns": [1, 2], "weights": 3}),
        ("long_extra_column.txt", "--columns", {"columns": ["a", "b"]}),
        ("long_mixed_case.csv", "'Low', 'low'.*--row-order", {"row_order": ["low", "mid", "high"]}),
    ],
)
def test_two_plausible_readings_are_asked_about(name, question, options):
    with pytest.raises(InputError, match=f"{name}.*{question}"):
        read_table(DATA / name)
    assert read_table(DATA / name, **options).values.tolist() == TABLE


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("alphabetical.csv", {"row_order": "given", "column_order": "given"}, (3, 3)),
        ("years_as_header.csv", {"header": False}, (4, 3)),
        ("zero_in_corner.csv", {"header": False, "index": False}, (4, 4)),
        ("unlabelled_totals.csv", {"totals": False}, (4, 4)),
        ("long_no_header.csv", {"long": False}, (9, 3)),
        ("long_extra_column.txt", {"long": False, "column_order": "given"}, (9, 4)),
    ],
)
def test_the_other_reading_can_be_chosen(name, options, shape):
    assert read_table(DATA / name, **options).values.shape == shape


@pytest.mark.parametrize("name", ["_freq", "len"])
def test_other_names_for_counts(saved, name):
    text = (DATA / "long_extra_column.txt").read_text().replace("count", name)
    with pytest.raises(InputError, match="--columns"):
        read_table(saved(text))
    assert read_table(saved(text), columns=["a", "b"]).values.tolist() == TABLE
    three = "\n".join(line.rsplit(" ", 1)[0] for line in text.splitlines())
    assert read_table(saved(three)).values.tolist() == TABLE


def test_a_total_below_observations_adds_no_level(saved):
    path = saved("id,dose,pain\na,1,low\nb,2,high\nc,2,low\nd,1,low\nTotal,6,\n")
    assert read_table(path, columns=["dose", "pain"]).values.tolist() == [[2, 0], [1, 1]]


def test_a_lone_quotation_mark_is_a_symbol():
    found = read_counts(DATA / "words_with_quotes.txt")
    assert (found.symbols, found.counts.sum()) == (["cat", '"', "dog", "owl", '6"', "elk"], 73)


def test_the_only_word_seen_once_may_be_a_heading():
    with pytest.raises(InputError, match=r"'species'.*--header"):
        read_counts(DATA / "heading_above_words.txt")
    found = read_counts(DATA / "heading_above_words.txt", header=True)
    assert (found.symbols, found.counts.tolist()) == (["cat", "dog", "owl"], [30, 15, 15])


def test_the_heading_of_an_unnamed_series_is_no_count(saved):
    path = saved(pd.Series([5, 3, 2]).to_csv(index=False))
    with pytest.raises(InputError, match="--header"):
        read_counts(path, raw=False)
    assert read_counts(path, raw=False, header=True).counts.tolist() == [5, 3, 2]


def test_blank_rows_of_a_workbook_are_no_symbols():
    found = read_counts(DATA / "blank_rows_above_words.xlsx")
    assert (len(found.symbols), found.counts.sum()) == (2, 3)


def test_a_typed_number_is_never_parsed_again():
    assert read_table(DATA / "number_beside_text.xlsx").values.tolist() == [[1.125, 2], [3.5, 4]]
    found = read_columns(DATA / "number_beside_text.xlsx", decimal=",")
    assert found.arrays[0].tolist() == [1.125, 3.5]


def test_text_in_a_workbook_is_as_doubtful_as_in_a_text_file():
    with pytest.raises(InputError, match=r"'1\.240' is ambiguous: pass --decimal"):
        read_table(DATA / "text_with_points.xlsx")
    assert read_table(DATA / "text_with_points.xlsx", decimal=",").values.max() == 1240


def test_a_formula_without_a_result_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cell A2: the formula =5\*2 has no saved result"):
        read_table(DATA / "formulas_not_computed.xlsx")
    book = openpyxl.Workbook()
    for row in [4, 1], [2, 9], [3, "=B1+B2"]:
        book.active.append(row)
    book.save(tmp_path / "last.xlsx")
    with pytest.raises(InputError, match="cell B3"):
        read_table(tmp_path / "last.xlsx")

import numpy as np
import pandas as pd
import pytest

from mtp2opt import InputError
from mtp2opt.io import read_counts

TALLY = {"NULL": 2, "NA": 1, "nan": 1, "007": 3}
PAIRS = "NULL,2\nNA,1\nnan,1\n007,3\n"
RAW = "NULL\nNA\nnan\n007\nNULL\n007\n007\n"


def tally(found):
    return dict(zip(found.symbols, found.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "symbol,count\n" + PAIRS,
        "\ufeffSurnames\r\n\r\nname;n\r\n" + PAIRS.replace(",", ";"),
        PAIRS + "Total,7\n",
        "  2 NULL\n  1 NA\n  1 nan\n  3 007\n",
        "rank,name,count\n1,NULL,2\n2,NA,1\n3,nan,1\n4,007,3\n",
        '"","w","k"\n"1","NULL",2\n"2","NA",1\n"3","nan",1\n"4","007",3\n',
        "All,7\n" + PAIRS,
        RAW,
        '"x"\n' + "".join(f'"{k}" "{line}"\n' for k, line in enumerate(RAW.split(), 1)),
        "# exported today\n" + RAW.replace("\n", " \r\n"),
        RAW.replace("\n", ",\n"),
        "".join(f'"{line}"\n' for line in RAW.split()),
        ",0\n" + "".join(f"{k},{line}\n" for k, line in enumerate(RAW.split())),
    ],
)
def test_symbols_stay_symbols(saved, text):
    assert tally(read_counts(saved(text))) == TALLY


def test_raw_lines_are_taken_whole(saved):
    words = ["the", ",", "Route 66", "1,000", '"well', "#tag", ";", "the", "total", "a", "b"]
    assert tally(read_counts(saved("\n".join(words)))) == {w: words.count(w) for w in words}


def test_the_words_all_and_total_are_symbols(saved):
    assert tally(read_counts(saved("all,9\nof,4\ntotal,2\n"))) == {"all": 9, "of": 4, "total": 2}


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("3\n5\n3\n", "--raw", {"raw": True}, {"3": 2, "5": 1}),
        ("3\n5\n3\n", "--counts", {"raw": False}, {"1": 3, "2": 5, "3": 3}),
        (
            "Room 1\nRoom 2\n",
            "line 2: 'Room' is repeated",
            {"raw": True},
            {"Room 1": 1, "Room 2": 1},
        ),
        ("a,1\nb,2\na,4\n", "--counts", {"raw": False}, {"a": 5, "b": 2}),
        ("Li, Bo\nLi, Bo\n", "--raw", {"raw": True}, {"Li, Bo": 2}),
        ("surname\nLi\nLi\n", "--header", {"header": True}, {"Li": 2}),
        ("Our names\n\nLi\nLi\n", "--skip 2", {"skip": 2}, {"Li": 2}),
        ("a,1\nb,2\nTotal,9\n", "--totals", {"totals": True}, {"a": 1, "b": 2}),
        ("s,m,f\na,1,2\n", "--count", {"symbol": "s", "count": "f"}, {"a": 2}),
        ("id,pet\n1,cat\n2,cat\n", "--raw", {"symbol": "pet", "raw": True}, {"cat": 2}),
    ],
)
def test_an_ambiguous_file_names_the_option(saved, text, message, options, expected):
    with pytest.raises(InputError, match=message):
        read_counts(saved(text))
    assert tally(read_counts(saved(text), **options)) == expected


@pytest.mark.parametrize("bad", ["a,-1", "a,1.5", "a,", "a,nan", "a,many", ",3", "a,1,2"])
def test_a_bad_line_is_named(saved, bad):
    with pytest.raises(InputError, match=r"line 2[,:]"):
        read_counts(saved(f"symbol,count\n{bad}\nb,2\nc,3\n"))


def test_binary_files(tmp_path):
    pd.Series(TALLY, name="count").to_excel(tmp_path / "pairs.xlsx")
    pd.Series(RAW.split()).to_excel(tmp_path / "raw.xlsx", index=False, header=False)
    np.save(tmp_path / "raw.npy", RAW.split())
    for name in ("pairs.xlsx", "raw.xlsx", "raw.npy"):
        assert tally(read_counts(tmp_path / name)) == TALLY


@pytest.mark.parametrize(
    ("text", "option", "options", "counts"),
    [
        ("name,2020\na,3\nb,1\n", "--header", {"header": True}, {"a": 3, "b": 1}),
        ("0\na\nb\na\n", "--header", {"header": True}, {"a": 2, "b": 1}),
        ("      3 50\n      1 70\n", "--count", {"count": 1}, {"50": 3, "70": 1}),
    ],
)
def test_a_doubtful_number_is_not_counted(saved, text, option, options, counts):
    with pytest.raises(InputError, match=option):
        read_counts(saved(text))
    found = read_counts(saved(text), **options)
    assert dict(zip(found.symbols, found.counts.tolist(), strict=True)) == counts

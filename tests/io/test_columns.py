import numpy as np
import pytest

from mtp2opt import InputError
from mtp2opt.io import read_columns

XY = [[1.5, -2, 3], [40, 50, 1060]]


def lists(found):
    return [array.tolist() for array in found.arrays]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,40\n-2,50\n3,1060\n",
        "1.5 40\n-2 50\n3 1060\n",
        "\ufeffHeights, 2020\r\n\r\nx;y\r\n1,5;40\r\n−2;50\r\n;\r\n3;1.060\r\n",
        "Heights, 2020\nx,y\n1.5,40\n-2,50\n3,1060\n",
        ",x,y\n0,1.5,40\n1,-2,50\n2,3,1060\n",
        '"x" "y"\n"1" 1.5 40\n"2" -2 50\n"3" 3 1060\n',
        "# x y\n1.5 40\n-2 50\n3 1060\n",
    ],
)
def test_two_columns_need_no_names(saved, text):
    assert lists(read_columns(saved(text), None, None)) == XY


def test_columns_by_name_or_position(saved):
    path = saved("id,y,note,x\n#1,40,,1.5\n#2,50,NA,-2\n#3,1060,odd,3\nTotal,1150,,2.5\n")
    for columns in (("x", "y"), ("X", 2), ("4", "2")):
        found = read_columns(path, *columns)
        assert (lists(found), found.names) == (XY, ("x", "y"))
        assert "'Total' left out" in found.description
    assert len(read_columns(path, "x", totals=False).arrays[0]) == 4
    with pytest.raises(InputError, match="no column 'z'; its columns are 'id', 'y'"):
        read_columns(path, "z")
    with pytest.raises(InputError, match="name those to use"):
        read_columns(path, None, None)


def test_text_stays_text(saved):
    path = saved("pain,dose\nNone,01\nmild,02\n")
    assert lists(read_columns(path)) == [["None", "mild"], [1, 2]]
    assert lists(read_columns(path, "dose", text=[0])) == [["01", "02"]]


def test_a_first_row_that_could_be_either_is_asked_about(saved):
    path = saved("low,mild\nhigh,severe\n")
    with pytest.raises(InputError, match="--no-header"):
        read_columns(path)
    assert lists(read_columns(path, header=False)) == [["low", "high"], ["mild", "severe"]]


@pytest.mark.parametrize("bad", ["1,", "1,NA", "1,nan", "1,oops", "1", "1,2,3", "oops,oops"])
@pytest.mark.parametrize("line", [2, 40, 81])
def test_no_row_is_dropped(saved, bad, line):
    lines = ["x,y"] + ["1,2"] * 80
    lines[line - 1] = bad
    with pytest.raises(InputError, match=f"line {line}[,:]"):
        read_columns(saved("\n".join(lines)), "x", "y")


def test_a_missing_category_is_an_error(saved):
    with pytest.raises(InputError, match="line 3, column 1: 'NA' is a missing value"):
        read_columns(saved("x,y\nlow,1\nNA,2\n"))


def test_numpy_files_keep_every_digit(tmp_path):
    points = np.random.default_rng(0).normal(size=(100, 2))
    np.save(tmp_path / "xy.npy", points)
    np.savetxt(tmp_path / "xy.txt", points)
    for name in ("xy.npy", "xy.txt"):
        assert lists(read_columns(tmp_path / name)) == points.T.tolist()


def test_a_number_that_is_no_position_is_a_name(saved):
    found = read_columns(saved("id,2019,2020\na,1.5,2\nb,3,4\n"), "2020", "2019")
    assert [array.tolist() for array in found.arrays] == [[2, 4], [1.5, 3]]

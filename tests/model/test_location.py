"""A certificate says what fails, and where."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mtp2opt as mt

X = np.arange(6.0)
POSITIVE = np.exp(0.1 * np.outer(X, X[:5]))


def dented(table, cell, factor):
    table = table.copy()
    table[cell[0] + 1 :, cell[1] + 1 :] *= factor
    return table / table.sum()


@pytest.mark.parametrize("extra", [[], [mt.CellBounds(upper=0.9)]], ids=["staircase", "linear"])
@pytest.mark.parametrize("cell", [(0, 0), (3, 1), (4, 3)])
def test_a_broken_minor_is_found(cell, extra):
    answer = dented(POSITIVE, cell, 0.5)
    certificate = mt.certify(answer, answer, constraints=[mt.TotallyPositive(), *extra])
    assert (certificate.worst, certificate.where) == ("primal", cell)
    assert f"TotallyPositive() is violated, most at cell {cell}" in str(certificate)
    expected = np.zeros(answer.shape)
    expected[cell] = np.log(2) - 0.1
    np.testing.assert_allclose(certificate.maps["primal"], expected, atol=1e-12)
    assert all(amounts.shape == answer.shape for amounts in certificate.maps.values())
    assert pickle.loads(pickle.dumps(certificate)).where == cell


def test_places_are_those_of_the_users_table_despite_empty_lines_and_reversal():
    answer = np.insert(dented(1 / POSITIVE, (3, 1), 2), 1, 0, axis=0)
    assert mt.certify(answer, answer, constraints=[mt.ReverseRegular()]).where == (4, 1)


def test_the_constraint_at_fault_is_named_with_the_labels():
    frame = pd.DataFrame([[1, 2, 3], [2, 5, 4]], index=["young", "old"], columns=["$a", "b", "c$"])
    constraints = [mt.LogConcave(axis=1), mt.Monotone(axis=1)]
    certificate = mt.certify(frame, frame / 17, constraints=constraints, column_order="given")
    assert certificate.reason.startswith("Monotone(axis=1, increasing=True) is violated")
    assert certificate.reason.endswith("(1, 1), labelled ('old', 'b')")
    axes = Figure().subplots()
    assert certificate.plot(ax=axes) is axes.figure
    assert [label.get_text() for label in axes.get_yticklabels()] == ["young", "old"]
    assert axes.lines[0].get_xydata().tolist() == [[1, 1]]


@pytest.mark.parametrize("answer", [[[np.nan, 1]], [[0.5, 0.5]], [[0.9, 0.9]], [[0, 1]]], ids=str)
@pytest.mark.parametrize("constraints", [None, [mt.Monotone(axis=1)]], ids=str)
def test_any_certificate_can_be_drawn(answer, constraints, tmp_path):
    mt.certify([[1, 1]], answer, constraints=constraints).plot().savefig(tmp_path / "map.png")
    assert (tmp_path / "map.png").stat().st_size > 1000

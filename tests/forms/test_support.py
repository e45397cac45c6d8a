import numpy as np
import pytest
from scipy.optimize import linprog

import mtp2opt as mt
from mtp2opt.estimators.likelihood import LikelihoodStatement
from mtp2opt.forms.lowering import lower
from mtp2opt.labelled.frames import as_table
from tests.references import random_table

TP = mt.TotallyPositive()
MODELS = [
    (TP,),
    (TP, mt.LogConcave(axis=1)),
    (mt.ReverseRegular(), mt.Monotone(axis=0)),
    (mt.Symmetric(), mt.LogConcave(axis=0)),
    (mt.LogOddsBounds(-1, 1),),
    (mt.Stencil([[1, -2], [0, 1]], lower=0),),
]


@pytest.mark.parametrize("constraints", MODELS, ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_a_cell_vanishes_just_when_some_direction_lowers_it(seed, constraints):
    counts = random_table(seed, (5, 5), 0.25)
    form = lower(LikelihoodStatement(as_table(counts), constraints).problem)
    full = form.rows.program
    rows = np.vstack([full.matrix.toarray(), -full.matrix[full.equality].toarray()])
    bounds = [(0, 0) if count else (-1, 0) for count in counts.flat]
    lowest = [linprog(cell, -rows, np.zeros(len(rows)), bounds=bounds).fun for cell in np.eye(25)]
    np.testing.assert_array_equal(form.program.live, np.array(lowest) > -1e-9)

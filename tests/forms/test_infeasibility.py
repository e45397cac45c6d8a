import numpy as np
import pytest

import mtp2opt as mt
from tests.references import ALL_SOLVERS, random_table

TP = mt.TotallyPositive()
RISING = mt.Stencil([[-1, 1]], lower=0.1)


@pytest.mark.parametrize("solver", [s for s in ALL_SOLVERS if s not in ("knots", "cellwise")])
@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([TP, mt.LogOddsBounds(upper=-0.01)], r"TotallyPositive\(\) with LogOddsBounds"),
        ([RISING, mt.Monotone(axis=1, increasing=False)], "Stencil.* with Monotone"),
        ([mt.CellBounds(lower=0.1)], "CellBounds.* total mass of at least 2"),
        ([TP, mt.CellBounds(upper=0.01)], "^CellBounds.* total mass of at most 0.2"),
        ([mt.CellBounds(lower=0.02), mt.CellBounds(upper=0.01)], "CellBounds.* with CellBounds"),
        ([mt.CellBounds(lower=0.045), RISING], "CellBounds.* with Stencil.* mass above 1"),
        ([mt.CellBounds(upper=1 - np.eye(4, 5, 4))], r"no probability.* \(0, 4\)"),
        ([mt.CellBounds(lower=np.eye(4, 5) / 4)], "leaves no mass"),
        ([mt.Linear(np.zeros((1, 20)), lower=1)], "Linear.* has no solution"),
    ],
)
def test_every_solver_names_the_conflict(constraints, message, solver):
    with pytest.raises(mt.InfeasibleError, match=message):
        mt.fit_table(random_table(0, (4, 5), 30), constraints=constraints, solver=solver)


def test_only_the_conflict_is_named():
    pair = np.zeros((1, 20))
    pair[0, [6, 7]] = 1, -1
    constraints = [mt.LogConcave(axis=0), mt.Linear(pair, lower=1), mt.Linear(pair, upper=0)]
    with pytest.raises(mt.InfeasibleError, match=r"^Linear[^;]*; .* cells \(1, 1\), \(1, 2\)$"):
        mt.fit_table(random_table(0, (4, 5), 30), constraints=constraints)


def test_convex_constraints_can_be_infeasible():
    with pytest.raises(mt.InfeasibleError, match="Convex"):
        mt.fit_table([[1, 2]], constraints=[mt.Convex(lambda theta: [theta >= -0.1])])


def test_steep_constraints_are_not_mistaken_for_infeasible():
    fit = mt.fit_table(np.ones((1, 12)), constraints=[mt.Stencil([[-1, 1]], lower=100)])
    np.testing.assert_allclose(fit.log_pmf[0], 100 * np.arange(-11, 1), atol=1e-6)

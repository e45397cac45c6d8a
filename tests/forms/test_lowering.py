import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mtp2opt as mt
from mtp2opt.forms.lowering import lower
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Term
from tests.references import l1, log_odds, random_table

COUNTS = random_table(3, (6, 7), 2)
WEIGHTS = COUNTS / COUNTS.sum()


class Minors:
    def __init__(self, sign):
        self.sign = sign

    def rows(self, shape):
        down, across = (sparse.csr_array(np.diff(np.eye(size), axis=0)) for size in shape)
        return mt.Linear(3 * self.sign * sparse.kron(down, across).tocsr()[::-1], lower=0)


@pytest.mark.parametrize(
    ("declared", "built_in"),
    [
        (Minors(1), mt.TotallyPositive()),
        (Minors(-1), mt.ReverseRegular()),
        (mt.Stencil([[-2, 2], [2, -2]], upper=0), mt.TotallyPositive()),
        (mt.LogOddsBounds(lower=np.zeros((5, 6))), mt.TotallyPositive()),
        (mt.Convex(lambda theta: [log_odds(theta) >= 0]), mt.TotallyPositive()),
    ],
)
def test_total_positivity_is_recognised_from_its_rows(declared, built_in):
    fit = mt.fit_table(COUNTS, constraints=[declared], solver="knots")
    assert l1(fit.pmf, mt.fit_table(COUNTS, constraints=[built_in]).pmf) < 1e-8


def test_a_subclass_with_other_rows_is_not_taken_for_its_parent():
    class Reversed(mt.TotallyPositive):
        def rows(self, shape):
            return mt.ReverseRegular().rows(shape)

    expected = mt.fit_table(COUNTS, constraints=[mt.ReverseRegular()]).pmf
    assert l1(mt.fit_table(COUNTS, constraints=[Reversed()]).pmf, expected) < 1e-8


def test_an_unknown_loss_or_term_is_refused():
    class Ridge(Likelihood):
        pass

    class Penalty(Term):
        pass

    with pytest.raises(mt.InputError, match="knows Ridge"):
        lower(mt.Problem(COUNTS.shape, Ridge(WEIGHTS), ()))
    with pytest.raises(mt.InputError, match="knows Penalty"):
        lower(mt.Problem(COUNTS.shape, Likelihood(WEIGHTS), (Penalty("roughness"),)))


def test_a_problem_cannot_be_changed():
    problem = mt.Problem(COUNTS.shape, Likelihood(WEIGHTS), ())
    with pytest.raises(ValueError, match="read-only"):
        problem.loss.weights[0, 0] = 1
    with pytest.raises(AttributeError):
        problem.terms = ()


def test_a_zero_diagonal_blames_both_constraints():
    constraints = [mt.TotallyPositive(), mt.CellBounds(upper=1 - np.eye(3))]
    with pytest.raises(mt.InfeasibleError, match=r"^TotallyPositive\(\) with CellBounds"):
        mt.fit_table(1 - np.eye(3), constraints=constraints)


def test_a_constraint_that_is_not_convex_gets_advice():
    with pytest.raises(mt.InputError, match=r"not convex .* only an upper bound.* CellBounds"):
        mt.fit_table(COUNTS, constraints=[mt.Convex(lambda theta: [cp.exp(theta) >= 1e-3])])


def test_too_many_cells_are_refused_before_any_row_is_built():
    class Unbuilt:
        def rows(self, shape):
            raise AssertionError

    with pytest.raises(mt.InputError, match=r"at most [\d,]+ cells.*fewer bins"):
        mt.fit_table(np.ones((2, 2_000_000)), constraints=[Unbuilt()])
    with pytest.raises(mt.InputError, match=r"clarabel takes at most [\d,]+ cells.*'dykstra'"):
        mt.fit_table(np.ones((2, 200_000)), solver="clarabel")


def test_the_time_limit_covers_presolve():
    counts, both = random_table(0, (150, 150), 0.01), [mt.LogConcave(0), mt.LogConcave(1)]
    with pytest.raises(mt.NotConvergedError, match="time limit passed while finding the cells"):
        mt.fit_table(counts * np.tri(150), constraints=both, time_limit=1e-9)

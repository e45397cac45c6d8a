"""Where to put the mass that the optimum leaves over under a cap."""

import numpy as np

from mtp2opt.forms.linear.infeasibility import cell_bounds
from mtp2opt.forms.rows.program import Program
from mtp2opt.model.constraints import Linear
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Bounds, Problem
from mtp2opt.model.solution import Solution


def spare_mass_problem(
    problem: Problem, declared: Program, binding: Program | None, short: Solution, tol: float
) -> Problem | None:
    """State the search, among the optima, for the one that gives most to the unobserved cells.

    With mass free the loss is linear, so the optima are the points that keep tight every `binding`
    row with a multiplier. If those are not known, the loss itself is held at its least. Returns
    None if no cell could take any mass.
    """
    data = problem.loss.weights
    spare = (data == 0) & (cell_bounds(declared)[2] > -np.inf).reshape(data.shape)
    if not spare.any():
        return None
    if binding is None or short.multipliers is None:
        best = data[data > 0] @ short.theta[data > 0]
        optimal = Linear(data.reshape(1, -1), lower=best - tol / 100)
    else:
        slack = binding.slack(short.theta if short.stand_ins is None else short.stand_ins)
        lightest = min(problem.loss.lightest, 1 / data.size)  # a multiplier can be as small
        tight = binding.select(short.multipliers > lightest * (abs(slack) + tol))
        optimal = Linear(tight.matrix, tight.bound, tight.bound)
    terms = *problem.terms, Bounds("the optimum", optimal)
    return Problem(problem.shape, Likelihood(spare / spare.sum()), terms)

"""Where to put the mass that the optimum leaves over under a cap."""

import numpy as np

from mtp2opt.model.constraints import Linear
from mtp2opt.model.infeasibility import cell_bounds
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.problem import Problem, Solution


def spare_mass_problem(problem: Problem, short: Solution, tol: float) -> Problem | None:
    """State the search, among the optima, for the one that gives most to the unobserved cells.

    With mass free the loss is linear, so the optima are the points that keep tight every row with
    a multiplier. Returns None if no cell could take any mass.
    """
    data, program, theta = problem.loss.weights, problem.program, short.theta.ravel()
    spare = (data == 0) & (cell_bounds(problem.full_program)[2] > -np.inf).reshape(data.shape)
    if not spare.any():
        return None
    if problem.convex or short.multipliers is None:  # some multipliers are unknown
        best = data[data > 0] @ short.theta[data > 0]
        optimal = Linear(data.reshape(1, -1), lower=best - tol / 100)
    else:
        tight = program.select(short.multipliers * data.size > abs(program.slack(theta)) + tol)
        optimal = Linear(tight.matrix, tight.bound, tight.bound)
    constraints = problem.constraints + problem.convex + problem.guards + (optimal,)
    return Problem(Likelihood(spare / spare.sum()), constraints)

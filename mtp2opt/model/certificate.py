"""The judge: whether an answer is optimal, whoever computed it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mtp2opt.arrays import Floats
from mtp2opt.model.losses import Likelihood
from mtp2opt.model.positivity import positivity_residuals
from mtp2opt.model.problem import Problem, Solution


@dataclass(frozen=True, repr=False)
class Certificate:
    """How far an answer is from each optimality condition.

    Attributes
    ----------
    residuals : dict
        A distance for each condition; all are 0 at the optimum.
    tol : float
        The most that any residual may be.

    Examples
    --------
    >>> import mtp2opt as mt
    >>> certificate = mt.certify([[1, 3], [3, 1]], [[1 / 8, 3 / 8], [3 / 8, 1 / 8]])
    >>> certificate.ok, certificate.worst
    (False, 'primal')
    """

    residuals: dict[str, float]
    tol: float

    def __post_init__(self) -> None:
        for name, value in self.residuals.items():
            if value != value:  # NaN would pass any test written as "not too large"
                self.residuals[name] = np.inf

    @property
    def ok(self) -> bool:
        """Whether every condition holds within `tol`."""
        return self.error <= self.tol

    @property
    def error(self) -> float:
        """The largest residual."""
        return max(self.residuals.values())

    @property
    def worst(self) -> str:
        """The name of the largest residual."""
        return max(self.residuals, key=self.residuals.__getitem__)

    @property
    def gap(self) -> float:
        """The duality gap, in log-likelihood per observation."""
        return self.residuals["gap"]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "passed" if self.ok else "FAILED"
        return f"{verdict} (largest residual {self.error:.1e}: {self.worst}; tol {self.tol:g})"


@np.errstate(all="ignore")  # a wild answer fails by its residuals, without warnings
def judge(problem: Problem, solution: Solution, tol: float, *, whole: bool = True) -> Certificate:
    """Check a solution against the problem's data. Its multipliers are only witnesses.

    Unless `whole`, mass may be missing where it has no price: that solves the convex problem,
    though the answer is not yet a pmf.
    """
    if problem.staircase is not None:
        return Certificate(positivity_residuals(problem.staircase, solution.theta), tol)
    if problem.convex:
        from mtp2opt.model.conic import convex_residuals

        residuals = convex_residuals(problem, solution.theta)
    else:
        residuals = _linear_residuals(problem, solution)
    if isinstance(problem.loss, Likelihood) and not problem.normalises_afterwards:
        missing = 1 - float(np.exp(solution.theta.ravel()[problem.program.live]).sum())
        residuals["mass"] = abs(missing if whole else min(missing, solution.price))
    return Certificate(residuals, tol)


def _linear_residuals(problem: Problem, solution: Solution) -> dict[str, float]:
    program, theta = problem.program, solution.theta.ravel()
    z = np.zeros(len(program.bound)) if solution.multipliers is None else solution.multipliers
    z = np.where(program.equality, z, np.maximum(z, 0))
    price = max(solution.price, 0) if problem.caps_mass else 1
    gradient, curvature = problem.loss.derivatives(theta, program.live, price)
    slack, touching = program.slack(theta), abs(program.matrix).T
    unexplained = abs(gradient - program.matrix.T @ z)
    # A multiplier on a slack row explains nothing; the allowance is for rounding in theta.
    idle = touching @ (z * np.clip(slack - 1e-11, 0, 1) * ~program.equality)
    # Shares of a cell's or line's own weight are squared, as the gain from mending them would be.
    weights, force = problem.loss.weights, touching @ abs(z)
    own = weights.ravel() + curvature
    cells = (unexplained / (own + 1e-9 * force) + idle / (own + force))[weights.ravel() > 0]
    lines = _line_shares((unexplained + idle).reshape(problem.shape), weights)
    return {
        "primal": program.violation(slack),
        "stationarity": float(unexplained.sum()),
        "gap": float(abs(z * slack).sum()),
        "local": float(np.r_[cells, lines].max() ** 2),
    }


def _line_shares(error: Floats, weights: Floats) -> Floats:
    errors = np.r_[error.sum(0), error.sum(1)]
    totals = np.r_[weights.sum(0), weights.sum(1)]
    return np.asarray(errors[totals > 0] / totals[totals > 0])


def judge_outside(problem: Problem, log_pmf: Floats, witness: Solution, tol: float) -> Certificate:
    """Check a bare answer, borrowing the multipliers and the scale of another solution."""
    from mtp2opt.model.support import complete

    program, multipliers = problem.program, witness.multipliers
    with np.errstate(all="ignore"):
        if problem.caps_mass and witness.price <= tol and multipliers is not None:
            # Mass is free, so any cell may hold some: check the rows on the answer's own support.
            everywhere = np.zeros(len(problem.full_program.bound))
            everywhere[program.index] = multipliers
            problem = problem.keeping(log_pmf > np.log(tol / log_pmf.size))
            program, multipliers = problem.program, everywhere[problem.program.index]
        extra = {"outside support": float(np.exp(log_pmf.ravel()[~program.live]).sum())}
        if problem.normalises_afterwards:
            extra["mass"] = abs(float(np.exp(log_pmf).sum()) - 1)
            log_pmf = log_pmf + np.log(np.exp(witness.theta.ravel()[program.live]).sum())
        solution = Solution(complete(program, log_pmf), multipliers, witness.price)
    return Certificate(judge(problem, solution, tol).residuals | extra, tol)

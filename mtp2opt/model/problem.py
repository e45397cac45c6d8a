"""One statement of a problem, which every solver and the judge read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.model.constraints import Constraint, Convex, Shape, Stencil, name_of
from mtp2opt.model.losses import Likelihood, Squares
from mtp2opt.model.staircase import Staircase

if TYPE_CHECKING:
    from mtp2opt.model.program import Program


class Problem:
    """Minimise a loss over theta subject to constraints.

    The forms that solvers read are built on first use, so total positivity alone never pays for
    a sparse matrix.

    Attributes
    ----------
    loss : Likelihood or Squares
        What is minimised.
    constraints, convex : tuple
        The user's linear constraints, and those that only CVXPY can read.
    guards : tuple
        Bounds that an estimator adds. They apply to theta before it is normalised.
    shape : tuple
        The shape of the table.
    dependence : int
        +1 or -1 if total positivity or its reverse is among the constraints, and otherwise 0.
    minors : list
        The indices of the constraints that state `dependence`.
    staircase : Staircase or None
        The reduced table, if this is the MLE under that constraint alone.
    """

    def __init__(
        self,
        loss: Likelihood | Squares,
        constraints: tuple[Constraint | Convex, ...],
        guards: tuple[Constraint, ...] = (),
        positive: Mask | None = None,
    ) -> None:
        self.loss, self.guards, self._positive = loss, guards, positive
        self.shape: Shape = loss.weights.shape
        self.constraints = tuple([c for c in constraints if not isinstance(c, Convex)])
        self.convex = tuple([c for c in constraints if isinstance(c, Convex)])
        signs = [c.dependence if isinstance(c, Stencil) else 0 for c in self.constraints]
        self.dependence = next(filter(None, signs), 0)
        self.minors = [index for index, sign in enumerate(signs) if sign == self.dependence != 0]
        plain = self.dependence and not self.extras and not self.convex
        self.staircase = (
            Staircase.of(loss.weights, self.dependence)
            if plain and isinstance(loss, Likelihood)
            else None
        )

    @property
    def extras(self) -> tuple[Constraint, ...]:
        """The linear constraints and guards beyond `dependence`."""
        others = [c for index, c in enumerate(self.constraints) if index not in self.minors]
        return (*others, *self.guards)

    @cached_property
    def full_program(self) -> Program:
        """All linear rows, on the full grid."""
        from mtp2opt.model.program import Program

        return Program.of(self.constraints + self.guards, self.shape)

    @cached_property
    def program(self) -> Program:
        """The linear rows that still bind once the cells of probability zero are known."""
        from mtp2opt.model.program import Program
        from mtp2opt.model.support import reduce_to_support

        if self.staircase is not None:
            return Program.of_staircase(self.staircase, name_of(self.constraints[0]), self.shape)
        if self.convex:
            return self.full_program.finite()
        positive = self.supported if self._positive is None else self.supported | self._positive
        return reduce_to_support(self.full_program, positive.ravel())

    @cached_property
    def supported(self) -> Mask:
        """The cells that the data and `dependence` keep positive, whatever else is asked.

        More constraints leave fewer directions to vanish in, so the staircase stays.
        """
        cells = self.loss.weights > 0
        if self.dependence and not cells.all():
            staircase = Staircase.of(self.loss.weights, self.dependence)
            cells[np.ix_(staircase.rows, staircase.columns)] = staircase.cells
        return cells

    def keeping(self, positive: Mask) -> Problem:
        """Return this problem with more cells kept in the support of `program`."""
        return Problem(self.loss, self.constraints + self.convex, self.guards, positive)

    @property
    def caps_mass(self) -> bool:
        """Whether ``sum(exp(theta)) <= 1`` is a constraint rather than a term of the loss.

        That term normalises theta only if adding a constant to it breaks no user's constraint.
        """
        return self.staircase is None and self._has_level_constraint

    @cached_property
    def _has_level_constraint(self) -> bool:
        rows = self.full_program
        users = rows.source < len(self.constraints)
        return isinstance(self.loss, Likelihood) and bool(self.convex or rows.levels[users].any())

    @property
    def normalises_afterwards(self) -> bool:
        """Whether the optimal theta has a mass other than 1, as the box and floor ones do."""
        return bool(self.guards) and not self.caps_mass


@dataclass(slots=True)
class Solution:
    """What a solver returns. The judge checks all of it and believes none.

    Attributes
    ----------
    theta : ndarray
        Log probabilities in the shape of the table, or the projected matrix.
    multipliers : ndarray, optional
        One for each row of ``problem.program``. They are found for a solver that gives none.
    price : float
        The multiplier of the cap on mass, or 1 where there is no cap.
    iterations : int
        The work done, in the solver's own unit.
    status : str
        What the solver claims: "optimal", or why it stopped.
    setup_seconds : float
        The time spent building a model before solving it.

    Examples
    --------
    A solver is a function from a problem and options to a solution:

    >>> import numpy as np, mtp2opt as mt
    >>> def frequencies(problem, options):
    ...     return mt.Solution(np.log(problem.loss.weights))
    >>> mt.fit_table([[3, 1], [1, 3]], solver=frequencies).solver
    'frequencies'
    """

    theta: Floats
    multipliers: Floats | None = None
    price: float = 1.0
    iterations: int = 0
    status: str = "optimal"
    setup_seconds: float = 0.0

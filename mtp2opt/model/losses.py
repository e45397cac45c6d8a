"""What is minimised: a sum over cells of ``f(theta) - linear * theta``, with f convex."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mtp2opt.arrays import Floats, Mask


def frozen(array: Floats) -> Floats:
    """Return a view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """A loss whose Hessian is diagonal.

    Attributes
    ----------
    weights : ndarray
        Each cell's share of the data. They sum to 1, and only a cell of weight 0 can vanish.
    has_mass : bool
        Whether theta is log p, so that ``exp(theta)`` must sum to 1.
    is_quadratic : bool
        Whether one Newton step is exact.
    """

    has_mass: ClassVar[bool]
    is_quadratic: ClassVar[bool]

    weights: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))

    @property
    @abstractmethod
    def linear(self) -> Floats:
        """The flat linear term. It is kept apart, as it would swamp the slope of a light cell."""

    @cached_property
    def lightest(self) -> float:
        """The least positive weight."""
        return float(self.weights[self.weights > 0].min())

    @property
    def unit(self) -> float:
        """The change in theta against which a cell's error is measured."""
        return 1.0

    @abstractmethod
    def derivatives(self, theta: Floats, live: Mask, price: float = 1) -> tuple[Floats, Floats]:
        """Return f' and f'' for a flat theta. `price` is the multiplier of the cap on mass."""

    @abstractmethod
    def start(self, typical: float) -> Floats:
        """Return a flat, finite theta near the data, given a typical cell's weight."""

    @abstractmethod
    def errors(self, theta: Floats, optimum: Floats) -> tuple[Floats, Floats]:
        """Return each cell's part of the L1 error, and its own error in units of `unit`."""

    @abstractmethod
    def in_cvxpy(self, x: Any, used: Mask, live: Mask) -> tuple[Any, Any, float]:
        """Write the loss of ``x = theta + shift`` on the used cells, times the number of live ones.

        Returns the terms other than mass, the mass or None, and the shift.
        """


@dataclass(frozen=True, eq=False)
class Likelihood(Loss):
    """The loss ``sum(exp(theta)) - <weights, theta>``, where weights are observed frequencies."""

    has_mass, is_quadratic = True, False

    @property
    def linear(self) -> Floats:
        return self.weights.ravel()

    def derivatives(self, theta: Floats, live: Mask, price: float = 1) -> tuple[Floats, Floats]:
        mass = price * np.exp(np.where(live, theta, -np.inf))
        return mass, mass

    def start(self, typical: float) -> Floats:
        return np.log((self.linear + typical) / 2)

    def errors(self, theta: Floats, optimum: Floats) -> tuple[Floats, Floats]:
        shares = np.where(self.weights > 0, abs(np.expm1(theta - optimum)), 0)
        return abs(np.exp(theta) - np.exp(optimum)), shares

    def in_cvxpy(self, x: Any, used: Mask, live: Mask) -> tuple[Any, Any, float]:
        import cvxpy as cp

        count, kept = float(live.sum()), live[used]
        mass = cp.sum(cp.exp(x if kept.all() else x[kept]))
        return -(count * self.linear[used]) @ x, mass, np.log(count)


@dataclass(frozen=True, eq=False)
class Squares(Loss):
    """The loss ``sum(weights * (theta - target) ** 2) / 2``.

    `data_range` is the range of the user's matrix, in the units of theta.
    """

    has_mass, is_quadratic = False, True

    target: Floats
    data_range: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "target", frozen(self.target))

    @property
    def linear(self) -> Floats:
        return frozen(np.zeros(self.weights.size))

    @property
    def unit(self) -> float:
        return min(self.data_range, 1.0)

    def derivatives(self, theta: Floats, live: Mask, price: float = 1) -> tuple[Floats, Floats]:
        weights = self.weights.ravel()
        return weights * (theta - self.target.ravel()), weights

    def start(self, typical: float) -> Floats:
        return self.target.flatten()

    def errors(self, theta: Floats, optimum: Floats) -> tuple[Floats, Floats]:
        errors = abs(theta - optimum) / self.unit
        return self.weights * errors, errors

    def in_cvxpy(self, x: Any, used: Mask, live: Mask) -> tuple[Any, Any, float]:
        import cvxpy as cp

        roots = np.sqrt(live.sum() * self.weights.ravel() / 2)
        return cp.sum_squares(cp.multiply(roots, x - self.target.ravel())), None, 0.0

"""What is minimised. Both losses are sums over cells, so their Hessians are diagonal."""

from dataclasses import dataclass

import numpy as np

from mtp2opt.arrays import Floats, Mask


@dataclass(slots=True)
class Likelihood:
    """The loss ``sum(exp(theta)) - <weights, theta>``, where weights are observed frequencies."""

    weights: Floats

    def derivatives(self, theta: Floats, live: Mask, price: float = 1) -> tuple[Floats, Floats]:
        """Return the flat gradient and curvature, with a unit of mass costing `price`."""
        mass = price * np.exp(np.where(live, theta, -np.inf))
        return mass - self.weights.ravel(), mass


@dataclass(slots=True)
class Squares:
    """The loss ``sum(weights * (theta - target) ** 2) / 2``, where weights sum to 1."""

    weights: Floats
    target: Floats

    def derivatives(self, theta: Floats, live: Mask, price: float = 1) -> tuple[Floats, Floats]:
        """Return the flat gradient and curvature; every cell is live and mass has no price."""
        weights = self.weights.ravel()
        return weights * (theta - self.target.ravel()), weights

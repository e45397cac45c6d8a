"""How far theta is from CVXPY constraints, found by evaluating them, whatever their units.

A violation counts as the size of the random step in theta that changes the constraint as much.
"""

import cvxpy as cp
import numpy as np

from mtp2opt.arrays import Floats

_STEPS = np.geomspace(1e-15, 1, 31)
_DRAWS = 2


def violation_in_theta(constraints: list[cp.Constraint], x: cp.Variable, theta: Floats) -> float:
    """Return the largest violation at ``x = theta``. Other variables keep their values."""
    x.value = theta
    is_own = [[v.id for v in item.variables()] == [x.id] for item in constraints]
    groups = [[item] for item, own in zip(constraints, is_own, strict=True) if own]
    # A violation can pass from one constraint to another through a variable that they share.
    groups.append([item for item, own in zip(constraints, is_own, strict=True) if not own])
    return max(_equivalent_step(group, x, theta) for group in groups)


def _equivalent_step(group: list[cp.Constraint], x: cp.Variable, theta: Floats) -> float:
    x.value, rng = theta, np.random.default_rng(0)
    amounts = [np.asarray(item.violation()) for item in group]
    violation = max((float(part.max()) for part in amounts), default=0.0)
    if not violation > 0:
        return violation
    sides = [side for item in group for side in item.args if not side.is_constant()]
    before = [np.array(side.value) for side in sides]
    # The entries of one elementwise constraint may differ in scale, so each is matched alone.
    is_elementwise = len(group) == 1 and all(side.shape == amounts[0].shape for side in sides)
    unmatched = amounts[0] if is_elementwise else np.array(violation)
    for size in np.repeat(_STEPS, _DRAWS):
        x.value = theta + size * rng.normal(size=len(theta))
        for side, value in zip(sides, before, strict=True):
            change = abs(side.value - value)
            unmatched = unmatched * ((change if is_elementwise else change.max()) < unmatched)
        if not unmatched.any():
            return float(size)
    return 1.0

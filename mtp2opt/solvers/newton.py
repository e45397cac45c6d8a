"""The proximal Newton loop: linearise, project, move."""

from collections.abc import Callable, Iterator
from math import inf, isfinite, log

import numpy as np

from mtp2opt.arrays import Floats, Mask
from mtp2opt.jit import kernel
from mtp2opt.solvers.options import Options
from mtp2opt.solvers.projection import Projector

# A cell far lighter than the multipliers around it would magnify their rounding errors, so its
# curvature is raised by this share of them. That changes the path, not the limit.
_DAMPING = 1e-12
_MAX_STEPS = 1000


def newton_steps(
    projector: Projector,
    relinearise: Callable[[], None],
    base: Floats,
    live: Mask,
    data: Floats,
    options: Options,
) -> Iterator[str]:
    """Yield each reason to stop. Resumed after "optimal", it goes on to a higher accuracy."""
    size, target, light = inf, options.tol / 10, log(_least_positive(data))
    for _ in range(_MAX_STEPS):
        relinearise()
        # Newton's error squares at each step, so a projection need be no better than that.
        tol = 0.2 * min(size, 3) ** 2
        change = projector.run(tol if tol > 100 * target else target, options)
        size, multipliers = _move(base, projector.theta, live, projector.pair_dual, light)
        if not isfinite(size + multipliers):
            break
        # The gap is the multipliers times the error in the log odds.
        target = min(target, options.tol / max(multipliers, 10))
        if change <= target and size * size <= target:
            yield "optimal"
            target = max(target / 4, options.tol / 1000)
        if limit := projector.exhausted(options):
            yield limit
    yield "stalled"


@kernel
def _least_positive(data: Floats) -> float:
    least = 1.0
    for value in data:
        least = value if 0 < value < least else least
    return least


@kernel
def linearise(
    base: Floats,
    force: Floats,
    live: Mask,
    lines: Floats,
    stride: int,
    price: float,
    ballast: Floats,
    dual: Floats,
    theta: Floats,
    inverse: Floats,
) -> None:
    """Set the target and metric of the Newton step at `base`, keeping the multipliers' push.

    `force` is the data plus the push of every row but the minors, whose multipliers are `dual`.
    `lines` is the lighter of each cell's two margins, and `ballast` is added to the curvature.
    """
    stiffness, west, north_west = max(price, 0.1), 0.0, 0.0
    for cell in range(len(base)):
        here, north = dual[cell], dual[cell - stride] if cell >= stride else 0.0
        # Difference the closer multipliers first: a light line between heavy ones needs it.
        if abs(here - north) < abs(here - west):
            pull = force[cell] + ((here - north) - (west - north_west))
        else:
            pull = force[cell] + ((here - west) - (north - north_west))
        curvature = ballast[cell] + 1e-200
        if live[cell]:
            nearby = abs(force[cell]) + abs(here) + abs(north) + abs(west) + abs(north_west)
            mass = np.exp(base[cell])
            curvature += stiffness * mass + _DAMPING * min(nearby, lines[cell])
            pull -= price * mass
        inverse[cell] = 1 / curvature
        theta[cell] = base[cell] + pull * inverse[cell]
        west, north_west = here, north


@kernel
def _move(
    base: Floats, theta: Floats, live: Mask, dual: Floats, light: float
) -> tuple[float, float]:
    """Move `base` towards `theta`; return the step's size and the sum of the multipliers.

    The quadratic model overshoots on long steps, so each cell's step is shortened on its own:
    `base` only says where to linearise, and need not be feasible. Steps in cells below the log
    mass `light` count for less, as their effect on the loss does, but enough that a cell still
    sinking at Newton's pace of 1 a step keeps the loop going.
    """
    size = total = 0.0
    for cell, is_live in enumerate(live):
        step = theta[cell] - base[cell]
        if is_live:
            depth = max(base[cell], theta[cell]) - light
            if not abs(step) <= size:
                size = max(abs(step) * np.exp(min(max(depth / 2, -8), 0)), size)
            if depth > -20:
                step = max(step, -15) if step < 1 else 1 + np.log(step)
        base[cell] += step
        total += dual[cell]
    return size, total

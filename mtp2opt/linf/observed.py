"""Radii computed from counts alone."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mtp2opt.arrays import Ints
from mtp2opt.errors import InputError
from mtp2opt.linf import bernstein, moments
from mtp2opt.linf.inputs import as_counts, as_delta, check_choice
from mtp2opt.linf.majorization import majorization_radius

Formula = Callable[..., float]


def _mcdiarmid(_counts: Ints, n: int, delta: float) -> float:
    return (1 + math.sqrt(-math.log(delta) / 2)) / math.sqrt(n)


_FORMULAS: dict[str, Formula] = {
    "majorization": majorization_radius,
    "mcdiarmid": _mcdiarmid,
    "moment": moments.moment,
    "moment-printed": moments.moment_printed,
    "moment-simplified": moments.moment_simplified,
    "bernstein": bernstein.bernstein,
    "bernstein-sharp": bernstein.bernstein_sharp,
}
METHODS = tuple(_FORMULAS)


def radius(
    counts: Any, *, delta: float = 0.05, method: str = "majorization", m: int | None = None
) -> float:
    """Bound how far any observed frequency is from its probability.

    With probability at least 1 − delta, ``|count / n − p| <= radius`` holds for every symbol at
    once, those never seen included. The number of symbols may be unknown or infinite. Choose
    `delta`, `method` and `m` before looking at the data.

    Parameters
    ----------
    counts : array_like, mapping or Series
        How often each symbol occurred in n independent draws, n ≤ 1e12. Zeros change nothing.
    delta : float
        The probability of failure, from 1e-100 to 0.5.
    method : str
        One of `METHODS`. The default is far tighter than the rest, which follow Kontorovich and
        Painsky: "mcdiarmid" (the baseline), "moment" (Theorem 2, repaired), "moment-printed",
        "moment-simplified" (Corollary 2.1), "bernstein" (Theorem 4) and "bernstein-sharp".
    m : int, optional
        The even order of a moment method. By default it follows from `delta`.

    Returns
    -------
    float
        The radius. The looser methods can exceed 1 on small samples.

    Examples
    --------
    >>> round(radius([50, 30, 15, 4, 1]), 3)
    0.12
    >>> round(radius({"yes": 6100, "no": 3900}, delta=0.01, method="mcdiarmid"), 4)
    0.0252
    """
    formula = choose(_FORMULAS, method, m)
    return formula(*as_counts(counts), as_delta(delta))


def choose(formulas: Mapping[str, Formula], method: str, m: int | None) -> Formula:
    """Look a method up, and give it the order m if it is one that takes an order."""
    check_choice(method, "method", formulas)
    if m is None:
        return formulas[method]
    if not method.startswith("moment"):
        raise InputError(f"m is the order of a moment method; {method!r} does not take it")
    return partial(formulas[method], m=m)

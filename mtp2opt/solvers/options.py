"""The one set of options that every solver takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import perf_counter

from mtp2opt.model.problem import Problem, Solution


@dataclass(slots=True)
class Options:
    """When a solver should stop.

    Attributes
    ----------
    tol : float
        The tolerance of the certificate that the answer must pass.
    max_iter : int or None
        The most iterations, in the solver's own unit; None for its default.
    deadline : float
        The reading of `time.perf_counter` at which to give up.
    stop : {"certificate", "paper", "default"}
        Aim for the certificate, use the paper's stop rule (``cellwise``), or keep a conic
        solver's own tolerances.

    Examples
    --------
    >>> Options(tol=1e-6).seconds_left
    inf
    """

    tol: float = 1e-8
    max_iter: int | None = None
    deadline: float = inf
    stop: str = "certificate"

    @property
    def seconds_left(self) -> float:
        """The time until the deadline."""
        return self.deadline - perf_counter()

    def exhausted(self, iterations: int, default: int) -> str | None:
        """Name the limit that has been reached, if any."""
        if iterations >= (self.max_iter or default):
            return "iteration limit"
        return "time limit" if perf_counter() > self.deadline else None


Solver = Callable[[Problem, Options], Solution]

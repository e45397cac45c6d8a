"""The best radius there could be if p were known: the yardstick for every bound."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from mtp2opt.arrays import Floats, as_finite, as_generator
from mtp2opt.errors import InputError
from mtp2opt.linf.exact import exact_quantile, exact_tail
from mtp2opt.linf.inputs import as_delta, as_distribution, as_size, check_choice

MAX_EXACT_N = 10**6  # beyond it, rounding in n·p nears the tolerance for ties
MIN_EXACT_DELTA = 1e-22
MAX_REPLICATES = 10**8
_BATCH_CELLS = 1 << 20
_CONFIDENCE_TAIL = 0.025

Seed = int | np.random.SeedSequence | np.random.Generator | None


@dataclass(frozen=True)
class SimulatedRadius:
    """A simulated quantile with its Monte Carlo error.

    Attributes
    ----------
    radius : float
        The least simulated deviation that at most a share delta of the replicates exceed.
    low, high : float
        Order statistics that enclose the true quantile with probability at least 95%.
    replicates : int
        The number of samples drawn.
    """

    radius: float
    low: float
    high: float
    replicates: int

    @property
    def standard_error(self) -> float:
        """The standard error that a normal interval from `low` to `high` would imply."""
        return float((self.high - self.low) / (-2 * ndtri(_CONFIDENCE_TAIL)))

    def __float__(self) -> float:
        return self.radius


def oracle_radius(
    p: Any,
    n: int,
    *,
    delta: float = 0.05,
    method: str = "exact",
    replicates: int = 10_000,
    rng: Seed = None,
) -> float:
    """Return the 1 − delta quantile of the largest error D = max |count/n − p|.

    Parameters
    ----------
    p : array_like, mapping or Series
        The true probabilities. They must add up to 1 within 1e-6.
    n : int
        The number of draws; at most 1e6 for the exact method.
    delta : float
        The probability of exceeding the radius; at least 1e-22 for the exact method.
    method : {"exact", "simulate"}
        `simulate_oracle` gives the simulated value together with its Monte Carlo error.
    replicates, rng
        For simulation, as in `simulate_oracle`.

    Examples
    --------
    >>> round(oracle_radius([0.01] * 100, 1000), 6)
    0.012
    """
    check_choice(method, "method", ("exact", "simulate"))
    if method == "simulate":
        return simulate_oracle(p, n, delta=delta, replicates=replicates, rng=rng).radius
    return exact_quantile(
        as_distribution(p), _exact_size(n), as_delta(delta, least=MIN_EXACT_DELTA)
    )


def oracle_tail(p: Any, n: int, t: float) -> float:
    """Return the exact probability that the largest error of n ≤ 1e6 draws from p exceeds t.

    This is how often a fixed radius t misses. Results below about 1e-30 lose digits, then become 0.

    Examples
    --------
    >>> round(oracle_tail([0.5, 0.3, 0.15, 0.04, 0.01], 100, 0.1), 6)
    0.0524
    """
    t = float(as_finite(t, "t", ndim=0, signed=False))
    return exact_tail(as_distribution(p), _exact_size(n), min(t, 1.0))


def simulate_oracle(
    p: Any,
    n: int,
    *,
    delta: float = 0.05,
    target: str = "all",
    replicates: int = 10_000,
    rng: Seed = None,
) -> SimulatedRadius:
    """Estimate the oracle radius from simulated samples.

    Parameters
    ----------
    p, n, delta
        As in `oracle_radius`, with n up to 1e12.
    target : {"all", "most-frequent"}
        Whose error counts: the worst symbol's, or that of the symbol which each sample shows most
        often, with ties broken at random.
    replicates : int
        The number of samples, from 10/delta to 1e8.
    rng : int, SeedSequence or Generator, optional
        The source of randomness.

    Examples
    --------
    >>> simulated = simulate_oracle([0.5, 0.3, 0.2], 10_000, rng=0)
    >>> round(simulated.radius, 3), round(simulated.standard_error, 4)
    (0.011, 0.0001)
    """
    check_choice(target, "target", ("all", "most-frequent"))
    p, n, delta = as_distribution(p), as_size(n), as_delta(delta)
    replicates = as_size(replicates, "replicates")
    if not 10 / delta <= replicates <= MAX_REPLICATES:
        raise InputError(
            f"replicates must be from 10/delta = {10 / delta:.6g} to {MAX_REPLICATES:.0e}, "
            f"not {replicates}; the exact oracle needs none"
        )
    generator = as_generator(rng)
    batch = max(_BATCH_CELLS // len(p), 1)
    sizes = (min(batch, replicates - done) for done in range(0, replicates, batch))
    errors = np.sort(np.concatenate([_errors(p, n, size, target, generator) for size in sizes]))

    # The number of replicates above the true quantile is binomial.
    expected = replicates * delta
    chances = bdtr(
        np.arange(min(int(expected + 4 * math.sqrt(expected)), replicates)), replicates, delta
    )
    few, many = np.searchsorted(chances, [_CONFIDENCE_TAIL, 1 - _CONFIDENCE_TAIL])
    radius, low, high = errors[[-1 - int(expected + 1e-9), -1 - many, -few]].tolist()
    return SimulatedRadius(radius, low, high, replicates)


def _errors(p: Floats, n: int, size: int, target: str, generator: np.random.Generator) -> Floats:
    counts = generator.multinomial(n, p, size=size)
    if target == "all":
        return np.asarray(np.abs(counts - n * p).max(axis=1) / n)
    winner = (counts + generator.random(counts.shape) / 2).argmax(axis=1)
    return np.asarray(np.abs(counts[np.arange(size), winner] - n * p[winner]) / n)


def _exact_size(n: int) -> int:
    n = as_size(n)
    if n > MAX_EXACT_N:
        raise InputError(f"the exact oracle takes n up to {MAX_EXACT_N:,}, not {n:,}; simulate it")
    return n

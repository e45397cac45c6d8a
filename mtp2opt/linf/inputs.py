"""Checks and conversions shared by every bound."""

from collections.abc import Collection, Mapping, ValuesView
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtp2opt.arrays import Floats, Ints, as_finite, refuse
from mtp2opt.errors import InputError

MAX_N = 10**12  # the largest sample at which the binomial tails were checked
MIN_DELTA = 1e-100  # keeps every share of delta far from underflow


def as_counts(counts: Any) -> tuple[Ints, int]:
    """Return the counts of an array, a mapping or a Series as integers, and their total."""
    if isinstance(counts, Mapping):
        counts = counts.values()
    if isinstance(counts, ValuesView):
        counts = list(counts)
    elif _is_series(counts) and counts.index.has_duplicates:
        label = counts.index[counts.index.duplicated()][0]
        raise InputError(f"counts lists {label!r} twice; add up the counts of each symbol first")
    values = as_whole(counts, "counts", ndim=1)
    total = values.sum(dtype=np.float64)
    if total == 0:
        raise InputError("counts are all zero: there is no observation")
    if total > MAX_N:
        raise InputError(f"counts add up to {total:.13g}, above the limit of {MAX_N:.0e}")
    return values, int(total)


def as_whole(values: Any, name: str, *, ndim: int | None = None) -> Ints:
    """Convert whole numbers between 0 and `MAX_N`, or name the first entry that is not one."""
    is_integer = type(values) is np.ndarray and values.dtype.kind in "iu" and values.size > 0
    if is_integer and values.ndim == ndim and values.min() >= 0 and values.max() <= MAX_N:
        return np.array(values, dtype=np.int64, order="C")  # the usual input needs no detour
    real = as_finite(values, name, ndim=ndim, signed=False)
    refuse(real > MAX_N, name, lambda at: f"is {real[at]:.13g}, above the limit of {MAX_N:.0e}")
    whole = real.astype(np.int64)
    refuse(whole != real, name, lambda at: f"is not a whole number ({real[at]})")
    return whole


def labels_of(counts: Any) -> NDArray[Any] | None:
    """Return a mapping's keys or a Series' index."""
    if isinstance(counts, Mapping):
        return np.fromiter(counts, dtype=object, count=len(counts))
    if _is_series(counts):
        return np.array(counts.index.to_numpy(dtype=object))
    return None


def as_distribution(p: Any) -> Floats:
    """Return the positive probabilities, largest first, rescaled to add up to exactly 1."""
    values = as_finite(list(p.values()) if isinstance(p, Mapping) else p, "p", ndim=1, signed=False)
    total = values.sum()
    if abs(total - 1) > 1e-6:
        raise InputError(f"p must add up to 1, but adds up to {total:.9g}")
    return np.asarray(np.sort(values[values > 0])[::-1] / total)


def as_size(value: Any, name: str = "n") -> int:
    """Convert a whole number between 1 and `MAX_N`."""
    size = int(as_whole(value, name, ndim=0))
    if size == 0:
        raise InputError(f"{name} must be at least 1")
    return size


def as_delta(delta: Any, *, least: float = MIN_DELTA) -> float:
    """Convert a probability of failure, and catch a confidence level given in its place."""
    if not isinstance(delta, Real):
        raise InputError(f"delta must be a number, not {delta!r}")
    value = float(delta)
    if 0.5 < value < 1:
        raise InputError(
            f"delta is the probability of failure, at most 0.5, not the confidence level: "
            f"for {100 * value:.10g}% confidence use delta={1 - value:.10g}"
        )
    if not least <= value <= 0.5:
        raise InputError(f"delta must be between {least:g} and 0.5, not {value:g}")
    return value


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    """Refuse a name that is not on offer."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def _is_series(values: Any) -> bool:
    return hasattr(getattr(values, "index", None), "has_duplicates") and values.ndim == 1

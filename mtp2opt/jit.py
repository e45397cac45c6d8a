"""How kernels are compiled: serial, without the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile a function whose arithmetic runs in the order written."""
    return _compile(function, {"contract"})


def exact_kernel(function: Function) -> Function:
    """Compile a function that depends on how each single operation rounds."""
    return _compile(function, set())


def summing_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, and so vectorised."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def _compile(function: Function, fast_math: set[str]) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fast_math}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # no writable cache folder
        return cast(Function, numba.njit(function, **options))

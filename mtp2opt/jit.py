"""How kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered and so vectorised, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, cached on disk where that is possible."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # no writable cache folder
        return cast(Function, numba.njit(function, **options))

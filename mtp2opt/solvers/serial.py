"""Keep BLAS on one thread while a solver runs.

The solvers make many short calls. On a busy machine each threaded call waits a whole time slice
for the other threads, which made small fits ten times slower.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

_owner = Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS, unless another solver has. Only the thread that set the limit can lift it."""
    if not _owner.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _owner.release()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (only a library that is already loaded is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

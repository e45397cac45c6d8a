"""Keep BLAS on one thread while a solver runs.

The solvers make many short calls. On a busy machine each threaded call waits a whole time slice
for its helpers, which made small fits ten times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_lock, _limit, _users = Lock(), ExitStack(), 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit the threads until the last solver in this process is done; the limit is global."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (only a library that is already loaded is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

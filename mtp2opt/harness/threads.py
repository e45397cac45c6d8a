"""Keep numerical libraries on one thread, so that sums round alike however a study is run."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

# Libraries read these as they load.
_BLAS = [
    "VECLIB_MAXIMUM_THREADS",
    *(f"{x}_NUM_THREADS" for x in ("OMP", "OPENBLAS", "MKL", "BLIS")),
]
ONE_THREAD = dict.fromkeys([*_BLAS, "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"], "1")

_lock, _limits, _users = Lock(), ExitStack(), 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit this process, until the last of the threads that ask for it has finished."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_limited())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


@contextmanager
def _limited() -> Iterator[None]:
    """Limit the libraries that are loaded by threadpoolctl, and later ones by the environment."""
    from threadpoolctl import ThreadpoolController

    saved = {name: os.environ[name] for name in _BLAS if name in os.environ}
    loaded = ThreadpoolController()
    before = {library.filepath: library.num_threads for library in loaded.lib_controllers}
    try:
        loaded.limit(limits=1)
        os.environ.update(dict.fromkeys(_BLAS, "1"))
        yield
    finally:
        for name in _BLAS:
            os.environ.pop(name, None)
        os.environ.update(saved)
        usual = max(before.values(), default=1)
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(before.get(library.filepath, usual))

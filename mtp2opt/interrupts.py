"""Make Ctrl-C arrive as KeyboardInterrupt, though compiled libraries wrap it or swallow it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Action = Callable[[], object]


def raise_if_interrupt(error: BaseException | None) -> None:
    """Raise KeyboardInterrupt if an error is one, or was caused by one."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        error = error.__cause__


@contextmanager
def watched() -> Iterator[Action]:
    """End a block with KeyboardInterrupt if it was interrupted, whatever became of that.

    The function yielded raises it at once.
    """
    interrupted = False

    def note(handle: Action) -> None:
        nonlocal interrupted
        try:
            handle()
        except KeyboardInterrupt:
            interrupted = True
            raise

    def check() -> None:
        if interrupted:
            raise KeyboardInterrupt from None

    try:
        with _intercepted(note):
            yield check
    except KeyboardInterrupt:
        interrupted = False  # it arrived, and keeps its traceback
        raise
    finally:
        check()


@contextmanager
def deferred() -> Iterator[None]:
    """Keep an interrupt until the end of a block that it would corrupt. A second does not wait."""
    waiting: list[Action] = []
    try:
        with _intercepted(lambda handle: handle() if waiting else waiting.append(handle)):
            yield
    finally:
        if waiting:
            waiting[0]()


@contextmanager
def withheld_from_children() -> Iterator[None]:
    """Make the processes started in a block deaf to Ctrl-C, which a terminal sends to them all."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    with deferred():
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _intercepted(wrapper: Callable[[Action], object]) -> Iterator[None]:
    """Pass each call of the present handler to a wrapper. Only the main thread is interrupted."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *call: wrapper(lambda: handler(*call)))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

"""The process in which solvers run. It tells its parent when a solver's clock is running."""

import os
import pickle
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from mtp2opt.errors import InfeasibleError, Mtp2Error, UnsupportedError
from mtp2opt.interrupts import raise_if_interrupt


class Stopwatch:
    """Adds up a solver's time, and apart from it the time that Numba spends compiling."""

    def __init__(self, announce: Callable[[bool], None]) -> None:
        self.seconds = self.compile_seconds = 0.0
        self._announce, self._since, self._depth = announce, 0.0, 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count a block against the time limit."""
        from numba.core import event

        event.Listener.register(Stopwatch)
        with event.install_listener("numba:compiler_lock", self):
            self._announce(True)
            self._lap()
            try:
                yield
            finally:
                self.seconds += self._lap()
                self._announce(False)

    def notify(self, event: Any) -> None:
        """Stop the clock while Numba holds its compiler's lock, which it takes recursively."""
        if event.is_start and not self._depth:
            self.seconds += self._lap()
            self._announce(False)
        self._depth += 1 if event.is_start else -1
        if not self._depth:
            self._announce(True)
            self.compile_seconds += self._lap()

    def _lap(self) -> float:
        before, self._since = self._since, perf_counter()
        return self._since - before


def serve(lifeline: int | None) -> None:
    """Run the jobs that arrive on standard input, and reply on standard output."""
    if lifeline is not None and os.fork() == 0:
        # The read ends when the parent does, however it dies. A thread could not act on that
        # while a solver held the interpreter's lock.
        os.closerange(0, 3)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a solver may print

    def send(kind: str, content: object) -> None:
        replies.write(pickle.dumps((kind, content)))
        replies.flush()

    while requests.peek(1):
        try:
            _answer(pickle.load(requests), send)
        except KeyboardInterrupt:
            send("interrupted", None)


def _answer(request: bytes, send: Callable[[str, object], None]) -> None:
    try:
        job = pickle.loads(request)
        send("answer", job(Stopwatch(lambda running: send("clock", running))))
    except UnsupportedError as error:
        send("skipped", str(error))
    except InfeasibleError as error:
        send("infeasible", str(error))
    except BaseException as error:
        send("error", describe(error))


def describe(error: BaseException) -> str:
    """Put an exception in one line, with its place in the user's code unless it is ours.

    An interrupt is no result, so it is raised again instead.
    """
    raise_if_interrupt(error)
    message = " ".join(str(error).split())[:500]
    if isinstance(error, Mtp2Error):
        return message
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parents[1])
    frame = next((frame for frame in frames if not frame.filename.startswith(package)), frames[-1])
    return f"{type(error).__name__}: {message} (in {frame.name}, line {frame.lineno})"

"""Run a job in another process, so that a time limit can stop it and a crash cannot stop us."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from time import perf_counter
from typing import IO, Any, cast
from uuid import uuid4

import cloudpickle
import psutil

from mtp2opt.harness.child import Stopwatch, describe
from mtp2opt.harness.threads import ONE_THREAD

# For what is off the solver's clock: starting, compiling and judging.
_PATIENCE = 600.0
_GLANCE = 0.1  # Windows notices Ctrl-C only between waits
_POSIX = os.name == "posix"


class _Child:
    def __init__(self, study: str | None) -> None:
        self.study, self.parent = study, os.getpid()
        lifeline, self._lifeline = os.pipe()
        serve = f"from mtp2opt.harness.child import serve; serve({lifeline if _POSIX else None})"
        self._process = subprocess.Popen(
            [sys.executable, "-uc", f"import sys; sys.path[:] = sys.argv[1:]; {serve}"]
            + [str(folder) for folder in sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            pass_fds=[lifeline] if _POSIX else [],
            start_new_session=True,
        )
        os.close(lifeline)
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies: SimpleQueue[tuple[str, Any, float]] = SimpleQueue()
        Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as replies, suppress(Exception):
            while True:
                kind, content = pickle.load(replies)
                self._replies.put((kind, content, perf_counter()))
        self._replies.put(("ended", None, perf_counter()))

    def run(self, request: bytes, limit: float) -> tuple[str, Any]:
        with suppress(OSError):  # if it has died, the listener says so
            pickle.dump(request, self._requests)
            self._requests.flush()
        left, running, since = limit, False, perf_counter()
        while True:
            wait = since + (left if running else max(_PATIENCE, limit)) - perf_counter()
            try:
                kind, content, now = self._replies.get(timeout=min(max(wait, 0), _GLANCE))
            except Empty:
                if wait > _GLANCE:
                    continue
                if running:
                    return "timeout", f"stopped after {limit:g} s"
                return "timeout", "stopped while it was being loaded, compiled or judged"
            if kind == "interrupted":
                raise KeyboardInterrupt
            if kind == "ended":
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(5)
                return kind, f"its process ended with status {self._process.returncode}"
            if kind != "clock":
                return kind, content
            left, running, since = left - running * (now - since), content, now

    def kill(self) -> None:
        """End the process, its descendants, and the orphans still in its group."""
        family = []
        if self.alive:
            with suppress(psutil.Error):
                family = psutil.Process(self._process.pid).children(recursive=True)
        if _POSIX:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for member in [self._process, *family]:
            with suppress(psutil.Error):
                member.kill()
        self._process.wait()
        os.close(self._lifeline)
        with suppress(OSError):
            self._requests.close()


_idle: list[_Child] = []
_lock = Lock()


def run_limited(
    job: Callable[[Stopwatch], Any], limit: float, study: str | None
) -> tuple[str, Any]:
    """Return ("answer", the job's result), or else the verdict and the reason.

    Starting a process is slow, so they are reused: for one `study` if the job has a user's code
    in it, which may be edited before the next, and for good if `study` is None.
    """
    try:
        request = cloudpickle.dumps(job)
    except Exception as error:
        return "error", f"it cannot be sent to another process: {describe(error)}"
    child, kind = _borrow(study), "ended"
    try:
        kind, content = child.run(request, limit)
    finally:
        if kind in ("timeout", "ended"):
            child.kill()
        else:
            with _lock:
                _idle.append(child)
    return "error" if kind == "ended" else kind, content


@contextmanager
def study_token() -> Iterator[str]:
    """Name a study for `run_limited`, and end its idle processes afterwards."""
    study = uuid4().hex
    try:
        yield study
    finally:
        _retire(lambda child: child.study == study)


def _borrow(study: str | None) -> _Child:
    # A parallel worker is not told that a study is over, but sees the next one begin.
    _retire(lambda child: not child.alive or (bool(study) and child.study not in (None, study)))
    with _lock:
        for child in _idle:
            if child.study == study:
                _idle.remove(child)
                return child
    return _Child(study)


def _retire(done: Callable[[_Child], bool]) -> None:
    with _lock:
        own = [child for child in _idle if child.parent == os.getpid()]  # we may be a fork
        ended = [child for child in own if done(child)]
        _idle[:] = [child for child in own if child not in ended]
    for child in ended:
        child.kill()


atexit.register(_retire, lambda _: True)

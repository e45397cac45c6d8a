"""The settings of a process that runs one command and nothing else."""

import atexit
import gc
import signal
import sys
from _thread import interrupt_main
from threading import Timer

from mtp2opt.interrupts import watched


def run_command() -> None:
    """Run the command line. If it is interrupted, raise KeyboardInterrupt and print nothing."""
    # Numba loads many lasting objects, and scanning them for garbage took a quarter of a small fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    if callable(signal.getsignal(signal.SIGINT)):  # a shell's background job ignores it
        signal.signal(signal.SIGINT, _insist)
    try:
        with watched():
            from mtp2opt.cli import main

            main()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # all that is left is to tidy up


# CPython keeps frames in chunks of 16 KB, and maps and unmaps one at every call across their edge,
# which took a sixth of a small fit. An outsize frame gets a chunk with room for all that follow.
run_command.__code__ = run_command.__code__.replace(co_stacksize=40_000)


def _insist(*_: object) -> None:
    """Interrupt, and again shortly: a finaliser or an optional import may swallow this one."""
    sys.unraisablehook = lambda _: None
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    again = Timer(0.1, interrupt_main)
    again.daemon = True
    again.start()
    if error is None:  # or else the first is being handled, and that must not be cut short
        raise KeyboardInterrupt

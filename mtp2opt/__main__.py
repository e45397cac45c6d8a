"""Start the command line, as ``mtp2opt`` or ``python -m mtp2opt``."""

import atexit
import gc


def run() -> None:
    """Run one command in a process of its own."""
    # Numba loads many lasting objects, and scanning them for garbage took a quarter of a small fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from mtp2opt.cli import main

    main()


if __name__ == "__main__":
    run()

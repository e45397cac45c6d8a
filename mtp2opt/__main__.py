"""Start the command line, as ``mtp2opt`` or ``python -m mtp2opt``."""

import sys


def run() -> None:
    """Run one command in a process of its own."""
    try:  # even an import can be interrupted
        from mtp2opt.launch import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run()

"""Run the command line as ``python -m mtp2opt``."""

from mtp2opt.cli import main

if __name__ == "__main__":
    main()

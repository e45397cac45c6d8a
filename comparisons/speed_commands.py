"""Time whole commands, from the shell's point of view.

Target: once compiled, `fit` on a small table costs at most twice importing Numba and pandas.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import header, ms, row, seconds, verdict

from mtp2opt.datasets.simulated import bilinear_pmf, draw, gaussian_sample

COMMANDS = [
    "--help",
    "fit --example galton",
    "fit --example galton --plot fit.png",
    "fit table.csv --output fit.csv",
    "check --example galton",
    "samples --example old_faithful",
    "density --example old_faithful",
    "density points.csv",
    "test --example occupational_status",
    "bounds --example census",
    "bounds words.txt",
]


def write_inputs(folder: Path) -> None:
    np.savetxt(folder / "table.csv", draw(bilinear_pmf(1000, 0.2), 1e7, rng=0), "%d", ",")
    points = np.column_stack(gaussian_sample(10**6, 0.5, rng=0))
    np.savetxt(folder / "points.csv", points, "%.6f", ",", header="x,y", comments="")
    np.savetxt(folder / "words.txt", np.random.default_rng(0).zipf(1.3, 10**6), "word%d")


def main() -> int:
    with TemporaryDirectory() as folder:

        def python(*words: str, **environment: str) -> None:
            settings = {"cwd": folder, "env": os.environ | environment, "capture_output": True}
            subprocess.run([sys.executable, *words], check=True, **settings)

        def timed(*words: str) -> float:
            python(*words)
            return seconds(lambda: python(*words), budget=3)

        write_inputs(Path(folder))
        header("Command", "ms")
        imports = timed("-c", "import numba, pandas")
        row('`python -c "import numba, pandas"`', ms(imports))
        row('`python -c "import mtp2opt"`', ms(timed("-c", "import mtp2opt")))
        times = {}
        for command in COMMANDS:
            times[command] = timed("-m", "mtp2opt", *command.split())
            row(f"`mtp2opt {command}`", ms(times[command]))
        first = ["-m", "mtp2opt", *COMMANDS[1].split()]
        cold = seconds(lambda: python(*first, NUMBA_CACHE_DIR=str(Path(folder, "empty"))))
        row("the first fit ever, which compiles", ms(cold))
    return verdict(["the small fit"] * (times[COMMANDS[1]] > 2 * imports))


if __name__ == "__main__":
    sys.exit(main())

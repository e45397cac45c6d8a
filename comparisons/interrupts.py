"""Interrupt the commands at random moments, as Ctrl-C in a terminal does. Not for Windows.

Target: every run ends with status 130, says nothing, and leaves no process and no partial file;
and a saved study then resumes to the results of one that was never interrupted.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from timing import header, ms, row, verdict

from mtp2opt.datasets.simulated import draw, gaussian_pmf, gaussian_sample

STUDY = "compare bounds -n 100,1000 --replicates 400 --method majorization,intervals,known:moment"
COMMANDS = [
    "fit ../table.csv --output out.csv --plot out.png",
    "fit ../table.csv --solver interior",
    "fit --example crimtab --solver clarabel",
    "samples ../points.csv --output out.csv",
    "density ../points.csv --plot out.png",
    "test --example occupational_status --seed 0",
    "bounds --example census",
    "check --example galton --solver dykstra,knots",
    "check --suite bilinear --solver dykstra --workers 2",
    "compare runtimes --solver dykstra --sizes 8,16",
    f"{STUDY} --json --save study.jsonl",
    f"{STUDY} --json --save study.jsonl --workers 2",
]
# The installed script, which also says when Python's own start is over.
SCRIPT = "from mtp2opt.__main__ import run; print(flush=True); run()"


def start(command: str, folder: Path) -> subprocess.Popen:
    folder.mkdir(exist_ok=True)
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # a group of its own, so that the signal reaches nothing else
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.read(process.stdout.fileno(), 1)
    return process


def complete(command: str, folder: Path) -> tuple[float, str]:
    """Return the seconds that a command takes, and what it prints."""
    process, began = start(command, folder), time.perf_counter()
    printed, errors = process.communicate()
    if process.returncode:
        sys.exit(f"{command} failed: {errors}")
    return time.perf_counter() - began, printed


def interrupt(command: str, folder: Path, delay: float, whole: str) -> tuple[float, list] | None:
    """Return the seconds that stopping took and the faults, or None if the work was done first."""
    process, family = start(command, folder), []
    time.sleep(delay)
    with suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True)
    sent = time.perf_counter()
    os.killpg(process.pid, signal.SIGINT)  # it has not been waited for, so the id is still its own
    printed, errors = process.communicate()
    seconds = time.perf_counter() - sent
    if (process.returncode, errors, printed.count("\n")) == (0, "", whole.count("\n")):
        return None
    faults = [f"status {process.returncode}"] * (process.returncode != 130)
    faults += [f"it said {errors[-1500:]}"] * bool(errors.strip())
    for member in psutil.wait_procs(family, timeout=1)[1]:
        with suppress(psutil.Error):
            faults += ["it left a process"] * (member.status() != psutil.STATUS_ZOMBIE)
    known = "out.csv", "out.png", "study.jsonl"
    faults += [f"it left {path.name}" for path in folder.iterdir() if path.name not in known]
    if "--save" in command:
        resumed, expected = (json.loads(t)["rows"] for t in (complete(command, folder)[1], whole))
        faults += ["it resumed to other results"] * (resumed != expected)
    return seconds, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interrupts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="text that a command must hold")
    options = parser.parse_args()
    commands = [command for command in COMMANDS if options.only in command]
    rng, misses, late = np.random.default_rng(options.seed), [], Counter()
    stops = {command: [] for command in commands}
    with TemporaryDirectory() as name:
        root = Path(name)
        table, points = draw(gaussian_pmf(100, 0.6), 1e6, rng=0), gaussian_sample(1000, 0.5, rng=0)
        np.savetxt(root / "table.csv", table, "%d", ",")
        np.savetxt(root / "points.csv", np.transpose(points), "%g", ",", header="x,y", comments="")
        runs = {}
        for k, command in enumerate(commands * 2):  # the first round compiles
            runs[command] = complete(command, root / f"whole{k}")
        while (done := sum(map(len, stops.values()))) < options.interrupts:
            command = commands[done % len(commands)]
            seconds, whole = runs[command]
            folder, delay = root / f"run{done + late.total()}", rng.uniform(0, seconds)
            if (outcome := interrupt(command, folder, delay, whole)) is None:
                late[command] += 1
                continue
            stops[command].append(outcome[0])
            misses += [f"{command} after {delay:.2f} s: {fault}" for fault in outcome[1]]
    header("Command", "Interrupts", "Slowest stop, ms", "Came after the end")
    for command, seconds in stops.items():
        row(f"`{command}`", len(seconds), ms(max(seconds, default=np.inf)), late[command])
    return verdict(misses)


if __name__ == "__main__":
    sys.exit(main())

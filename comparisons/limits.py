"""Try the time limit, Ctrl-C and the size limits on large problems, each within 4 GB (Unix only).

Targets: a job ends within 4 s of its limit or of Ctrl-C, and one too large is refused within 1 s.
"""

import subprocess
import sys

from timing import header, row, verdict

LIMIT, GRACE, REFUSAL = 5, 4, 1

PROGRAM = """
import os, resource, signal, threading, time
import cvxpy as cp, numpy as np, mtp2opt as mt
from mtp2opt.datasets.simulated import *
TP, LC = mt.TotallyPositive(), mt.LogConcave(1)
CONE = mt.Convex(lambda x: [cp.sum(cp.exp(x[: x.shape[0] // 3])) <= 0.1])
def table(n): return draw(gaussian_pmf(n, 0.6), 20 * n * n, rng=0)
for extra in [], [LC], [mt.Monotone(1)], [CONE]:
    mt.fit_table(table(12), constraints=[TP, *extra])
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
data, limit = {data}, {limit}
if limit is None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer({seconds}, os.kill, (os.getpid(), signal.SIGINT)).start()
start, end = time.perf_counter(), "fitted"
try:
    {call}
except (mt.Mtp2Error, KeyboardInterrupt, MemoryError) as error:
    end = type(error).__name__
print(end, time.perf_counter() - start, flush=True)
os._exit(0)
"""
TABLE = "mt.fit_table(data, {}, time_limit=limit)"
SAMPLES = "mt.fit_samples(*data, {}, time_limit=limit)"
LARGE = [
    ("gaussian_sample(1400, 0.5, rng=0)", SAMPLES, "constraints=[TP, LC]"),
    ("gaussian_sample(700, 0.5, rng=0)", SAMPLES, "constraints=[TP, LC]"),
    ("table(700)", TABLE, "constraints=[TP, LC]"),
    ("table(1000) + 1", TABLE, "constraints=[TP, LC, mt.LogConcave(0)]"),
    ("table(1400)", TABLE, "constraints=[TP, mt.Monotone(1)]"),
    ("table(1400)", TABLE, "estimator='floor'"),
    ("table(1400)", TABLE, "solver='cellwise'"),
    ("table(700)", TABLE, "solver='interior'"),
    ("table(1000)", TABLE, "solver='knots'"),
    ("table(60)", TABLE, "constraints=[TP, CONE]"),
    ("table(300)", TABLE, "constraints=[TP, CONE]"),
    *(("table(500)", TABLE, f"solver={name!r}") for name in ("ecos", "clarabel", "scs")),
]
TOO_LARGE = [
    ("gaussian_sample(3000, 0.5, rng=0)", SAMPLES, "constraints=[TP, LC]"),
    ("gaussian_sample(5000, 0.5, rng=0)", SAMPLES, "constraints=[TP, LC]"),
    ("table(1400)", TABLE, "constraints=[TP, LC], solver='interior'"),
    ("table(1400)", TABLE, "constraints=[TP, CONE]"),
    ("table(1400)", TABLE, "solver='clarabel'"),
    ("table(3000)", TABLE, "estimator='floor'"),
]


def run(data: str, call: str, options: str, limit: float | None) -> tuple[str, float]:
    code = PROGRAM.format(data=data, call=call.format(options), limit=limit, seconds=LIMIT)
    try:
        *_, end, seconds = subprocess.check_output([sys.executable, "-c", code], timeout=60).split()
    except subprocess.SubprocessError as error:
        return type(error).__name__, float("inf")
    return end.decode(), float(seconds)


def main() -> int:
    header("Data", "Options", "Stopped by", "End", "Seconds")
    misses = []
    for jobs, limit, ends, most in (
        (LARGE, LIMIT, ("fitted", "NotConvergedError", "OutOfTimeError"), LIMIT + GRACE),
        (LARGE, None, ("fitted", "KeyboardInterrupt"), LIMIT + GRACE),
        (TOO_LARGE, LIMIT, ("InputError", "UnsupportedError"), REFUSAL),
    ):
        for data, call, options in jobs:
            end, seconds = run(data, call, options, limit)
            row(data, options, "time_limit" if limit else "Ctrl-C", end, f"{seconds:.1f}")
            misses += [f"{data} with {options}"] * (end not in ends or seconds > most)
    return verdict(misses)


if __name__ == "__main__":
    sys.exit(main())

"""Ctrl-C is never a result, and always arrives."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

from mtp2opt.harness import check_bounds, cross_check, load, run_study
from mtp2opt.interrupts import deferred
from mtp2opt.jit import kernel

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
WRAPPED = (  # as version 0.1.0 saved it
    "SystemError: CPUDispatcher(<function _search at 0x7f449430e7a0>) returned a result with an "
    "exception set (in __call__, line 42)"
)


@pytest.fixture(autouse=True)
def _usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt():
    signal.raise_signal(signal.SIGINT)


def interrupted_kernel(compiler):
    """Compile a function that is sent Ctrl-C while it runs, and then returns two arrays."""
    send = numba.types.ExternalFunction("raise", numba.intc(numba.intc))
    namespace = {"send": send, "np": np, "SIGINT": int(signal.SIGINT)}
    exec("def run():\n send(SIGINT)\n return np.ones(1), np.ones(1)", namespace)
    return compiler(namespace["run"])


def test_an_interrupt_in_a_kernel_is_a_keyboard_interrupt():
    run = interrupted_kernel(kernel)
    for _ in range(3):  # left alone, Numba loses the first and wraps the others
        with pytest.raises(KeyboardInterrupt):
            run()


def test_a_deferred_interrupt_waits_unless_it_is_repeated():
    def block(times):
        with deferred():
            for _ in range(times):
                interrupt()
            finished.append(times)

    finished = []
    for times in 1, 2:
        with pytest.raises(KeyboardInterrupt):
            block(times)
    assert finished == [1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def swallow():
    with suppress(KeyboardInterrupt):
        interrupt()


def disguise():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("as a compiled module does") from None


@pytest.mark.parametrize("mishap", [swallow, disguise, interrupted_kernel(numba.njit)])
def test_an_interrupted_task_is_not_saved(tmp_path, mishap):
    def bound(counts, delta):
        if counts.sum() == 20:
            mishap()
        return 1.0

    def task(rng, n):
        return {"radius": bound(np.array([n]), 0.05)}

    studies = {
        "bounds": partial(check_bounds, "zipf", n=[10, 20], methods=bound, replicates=2),
        "plain": partial(run_study, task, {"n": [10, 20]}),
    }
    for name, study in studies.items():
        with pytest.raises(KeyboardInterrupt):
            study(save=tmp_path / name)
        assert load(tmp_path / name).missing == 1


def test_an_interrupt_in_a_solvers_process_is_no_verdict():
    def solver(counts):
        raise SystemError from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        cross_check([[1, 2], [2, 1]], solvers=[solver])


def test_a_study_spoiled_by_the_first_release_reruns_the_task(tmp_path, monkeypatch):
    monkeypatch.setattr("mtp2opt.harness.runner.machine", lambda: {"mtp2opt": "9.0"})
    path = shutil.copy(Path(__file__).parent / "harness/data/bounds.jsonl", tmp_path / "rows")
    sound = load(path).rows
    *start, last = map(json.loads, path.read_text().splitlines())
    last["rows"][0] |= {"note": WRAPPED, "total": np.nan, "misses": 63}
    path.write_text("".join(json.dumps(line) + "\n" for line in [*start, last]))
    assert load(path).missing == 1
    report = check_bounds("zipf", n=100, methods="mcdiarmid", replicates=100, rng=0, save=path)
    assert report.ok
    assert report.rows == load(path).rows == [sound[0], pytest.approx(sound[1])]


def test_an_oracle_that_lost_a_coverage_is_rerun_but_a_true_failure_is_not(tmp_path):
    def broken(p, n, delta):
        raise SystemError("a fault of its own")

    path = tmp_path / "rows"
    study = partial(check_bounds, "zipf", n=30, methods=["known:moment", broken], replicates=5)
    study(save=path)
    header, oracle, samples = path.read_text().splitlines(keepends=True)
    study(save=path)
    assert path.read_text() == header + oracle + samples
    spoiled = json.loads(oracle)
    spoiled["rows"][0]["misses"].clear()
    path.write_text(header + json.dumps(spoiled) + "\n" + samples)
    study(save=path)
    assert path.read_text().endswith(samples + oracle)


DURING_IMPORT = """
import signal, sys, time
from mtp2opt.__main__ import run

def interrupt():
    signal.raise_signal(signal.SIGINT)

class Finalised:
    __del__ = lambda self: interrupt()

def swallow():
    Finalised()
    for _ in range(6000):
        time.sleep(0.01)
    print("it ran on")

def disguise():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError from None

sys.addaudithook(lambda event, about: event == "import" and about[0] == "{module}" and {mishap}())
run()
"""


@pytest.mark.parametrize("module", ["click", "numpy"])
@pytest.mark.parametrize("mishap", ["interrupt", "swallow", "disguise"])
def test_a_command_interrupted_during_an_import_ends_quietly(module, mishap):
    code = DURING_IMPORT.format(module=module, mishap=mishap)
    command = [sys.executable, "-c", code, "fit", "--example", "galton"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, "", "")


def test_a_command_with_workers_ends_quietly(tmp_path):
    path = tmp_path / "rows"
    arguments = "compare bounds --replicates 100000 --method mcdiarmid --workers 2 --save"
    command = [sys.executable, "-m", "mtp2opt", *arguments.split(), path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        while process.poll() is None and not (path.exists() and path.read_text().count("\n") > 1):
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)
    assert load(path).missing
    assert not load(path).failures

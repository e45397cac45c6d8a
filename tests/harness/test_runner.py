import json
import os
import pickle
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mtp2opt as mt
from mtp2opt.harness import check_bounds, cross_check, load, run_study, suite

GRID = {"n": [1, 5], "scale": [1.0, 2.5]}
STORED = Path(__file__).with_name("data")


def draw(rng, n, scale):
    return {"value": scale * rng.normal(size=n).mean()}


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def test_each_replicate_has_its_own_seed():
    rows = run_study(draw, GRID, replicates=3, rng=1).rows
    assert len({row["value"] for row in rows}) == 12
    fewer = run_study(draw, {"scale": 2.5, "n": 5}, replicates=2, rng=1).rows
    assert fewer == rows[9:11]
    assert run_study(draw, GRID, replicates=3, rng=2).rows != rows


def test_published_seeds_keep_their_streams():
    [row] = run_study(lambda rng, n: {"v": rng.random()}, {"n": [2]}, rng=0).rows
    assert row["v"] == 0.8941654729531213


def test_a_fresh_seed_is_recorded():
    study = run_study(draw, GRID)
    assert run_study(draw, GRID, rng=study.seed).rows == study.rows
    assert run_study(draw, GRID).rows != study.rows
    assert pickle.loads(pickle.dumps(study)).rows == study.rows


def test_labels_stand_for_objects_and_a_task_may_give_several_rows():
    study = run_study(lambda rng, x: [{"v": v} for v in x], {"x": {"pair": np.array([3, 4])}})
    assert study.rows == [{"x": "pair", "replicate": 0, "v": v} for v in (3, 4)]


def test_local_workers_give_the_same_rows():
    serial = run_study(draw, GRID, replicates=5, rng=1)
    assert run_study(draw, GRID, replicates=5, rng=1, workers=2).rows == serial.rows
    assert run_study(lambda rng: {"pid": os.getpid()}, {}, workers=2).rows[0]["pid"] != os.getpid()


@pytest.fixture
def cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=private,
        local_directory=tmp_path,
    ) as cluster:
        yield cluster


def test_a_dask_cluster_gives_the_same_rows(cluster, tmp_path):
    there = {"scheduler": cluster.scheduler_address}
    study = partial(run_study, draw, GRID, replicates=5, rng=1)
    assert study(**there, save=tmp_path / "rows").rows == study().rows
    assert load(tmp_path / "rows").rows == study().rows
    pids = run_study(lambda rng: {"pid": os.getpid()}, {}, replicates=20, **there)
    assert os.getpid() not in {row["pid"] for row in pids.rows}

    bounds = partial(check_bounds, "zipf", n=50, replicates=250, methods="moment", rng=1)
    assert bounds(**there).records() == bounds().records()
    solvers = ["dykstra", lambda y: y / y.sum()]
    report = cross_check(suite("bilinear"), solvers=solvers, **there)
    assert [row["verdict"] for row in report.rows] == ["passed", "failed"] * 2
    with pytest.raises(ZeroDivisionError):
        run_study(lambda rng: 1 / 0, {}, **there)


def test_closing_a_cluster_stops_a_study_that_can_resume(cluster, tmp_path):
    path, stall = tmp_path / "rows", tmp_path / "stall"

    def task(rng, n):
        while n == 2 and stall.exists():
            time.sleep(0.02)
        return {"value": rng.normal()}

    def close():
        while len(lines_of(path)) < 3 and stall.exists():
            time.sleep(0.02)
        cluster.close()

    study = partial(run_study, task, {"n": range(3)}, rng=0)
    stall.touch()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(close)
        try:
            with pytest.raises(mt.Mtp2Error, match="closed or gave up a task"):
                study(scheduler=cluster.scheduler_address, save=path)
        finally:
            stall.unlink()
    assert load(path).missing == 1
    assert study(save=path).rows == study().rows


def test_a_scheduler_that_does_not_answer():
    dask = pytest.importorskip("dask")
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(mt.InputError, match="cannot reach a Dask scheduler"):
            run_study(draw, GRID, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


STUDY = """
import os, time
import mtp2opt as mt

def draw(rng, n):
    with open("calls", "a") as calls:
        print(n, file=calls)
    if n == 7 and os.path.exists("stall"):
        time.sleep(60)
    return [{"value": rng.normal(), "known": "a" in {"a", "b", "c"}} for _ in range(2)]

mt.harness.run_study(draw, {"n": range(12)}, rng=3, save=os.environ["ROWS"])
"""


def test_a_killed_study_resumes_to_the_same_rows(tmp_path):
    def start(name):
        environment = os.environ | {"ROWS": name}
        return subprocess.Popen([sys.executable, "-c", STUDY], cwd=tmp_path, env=environment)

    (tmp_path / "stall").touch()
    with start("cut") as process:
        while len(lines_of(tmp_path / "calls")) < 8 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert (len(load(tmp_path / "cut").rows), load(tmp_path / "cut").missing) == (14, 5)
    (tmp_path / "stall").unlink()
    assert start("cut").wait() == 0
    assert list(map(int, lines_of(tmp_path / "calls"))) == [*range(8), *range(7, 12)]
    assert start("whole").wait() == 0
    assert (tmp_path / "cut").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_file_cut_anywhere_loses_no_finished_row(tmp_path):
    path = tmp_path / "rows"
    whole, content = run_study(draw, GRID, rng=1, save=path), path.read_bytes()
    header = len(lines_of(path)[0])
    for end in [0, 5, 40, *range(header - 2, len(content))]:
        path.write_bytes(content[:end])
        if end >= header:
            assert load(path).rows == whole.rows[: content[: end + 1].count(b"\n") - 1]
        assert run_study(draw, GRID, rng=1, save=path).rows == whole.rows
        assert path.read_bytes() == content


def test_resuming_keeps_a_fresh_seed(tmp_path):
    path = tmp_path / "rows"
    whole = run_study(draw, GRID, save=path)
    path.write_bytes(b"".join(lines_of(path)[:2]))
    assert "Unfinished: 3 tasks" in repr(load(path))
    assert run_study(draw, GRID, save=path).rows == whole.rows


def scaled_by(factor):
    return lambda rng, n, scale: {"value": np.sum(factor)}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rng": 2}, "rng"),
        ({"replicates": 2}, "replicates"),
        ({"grid": GRID | {"n": [1, 6]}}, "values of n"),
        ({"function": draw}, "function"),
        ({"function": scaled_by(np.array([1, 3]))}, "function"),
    ],
)
def test_other_settings_are_refused(tmp_path, change, named):
    def settings():
        return {"function": scaled_by(np.array([1, 2])), "grid": GRID, "rng": 1, "save": path}

    path = tmp_path / "rows"
    rows, content = run_study(**settings()).rows, path.read_bytes()
    with pytest.raises(mt.InputError, match=rf"different settings \({named}\)"):
        run_study(**settings() | change)
    assert path.read_bytes() == content
    assert run_study(**settings()).rows == rows


def test_a_changed_global_is_a_changed_setting(tmp_path):
    notebook = {}
    exec("SIGMA = 1\ndef noise(): return SIGMA\ndef task(rng): return {'v': noise()}", notebook)
    run_study(notebook["task"], {}, save=tmp_path / "rows")
    notebook["SIGMA"] = 2
    with pytest.raises(mt.InputError, match="different settings"):
        run_study(notebook["task"], {}, save=tmp_path / "rows")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n", "not a saved study"),
        ("1,2", "not a saved study"),
        ('{"format": "mtp2opt-study", "version": 2}\n', "version 2 .* upgrade"),
        ('{"format": "mtp2opt-study", "version": 1}\n{"ta\n{}\n', "damaged at line 2"),
    ],
)
def test_other_files_are_refused_and_kept(tmp_path, content, message):
    (path := tmp_path / "file").write_text(content)
    for use in load, lambda path: run_study(draw, GRID, save=path):
        with pytest.raises(mt.InputError, match=message):
            use(path)
    assert path.read_text() == content


def test_two_studies_cannot_share_a_file(tmp_path):
    with pytest.raises(mt.InputError, match="another study is writing"):
        run_study(lambda rng: run_study(draw, GRID, save=tmp_path / "f"), {}, save=tmp_path / "f")


def test_windows_locks_a_byte_that_no_reader_needs(tmp_path, monkeypatch):
    locked = []

    def locking(descriptor, mode, length):  # msvcrt's: from the file's position, or EACCES
        if (region := (os.lseek(descriptor, 0, os.SEEK_CUR), mode, length)) in locked:
            raise PermissionError
        locked.append(region)

    monkeypatch.setattr("mtp2opt.harness.store.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_NBLCK=2))
    assert run_study(draw, GRID, save=tmp_path / "f").rows == load(tmp_path / "f").rows
    assert locked[0][0] > 10**9 > (tmp_path / "f").stat().st_size
    with pytest.raises(mt.InputError, match="another study is writing"):
        run_study(draw, GRID, save=tmp_path / "f")


def test_a_failed_write_names_the_file_and_loses_no_row(tmp_path):
    resource = pytest.importorskip("resource")
    study, path = partial(run_study, draw, GRID, replicates=9, rng=0), tmp_path / "rows"
    whole, limits = study().rows, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            study(save=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(path)
    assert 0 < load(path).missing < 36
    assert study(save=path).rows == whole


THREADS = """
import os, threadpoolctl, mtp2opt as mt

def threads():
    return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

def task(rng):
    import scipy.linalg  # its BLAS is loaded only now
    x = rng.normal(size=10**6)
    limits = [*threads(), os.environ["VECLIB_MAXIMUM_THREADS"]]
    return {"sums": [scipy.linalg.blas.ddot(x, x), x @ x], "limits": limits}

run_study, before, environment = mt.harness.run_study, threads(), dict(os.environ)
here, there = (run_study(task, {}, rng=0, workers=k).rows for k in (1, 2))
assert here == there and here[0]["limits"] == [1, "1"], (here, there)
assert threads() == before and dict(os.environ) == environment
"""


def test_a_library_loaded_by_a_task_rounds_alike_with_any_workers():
    subprocess.run([sys.executable, "-c", THREADS], check=True)


def test_version_1_files_open():
    files = {path.stem: path for path in STORED.glob("*.jsonl")}
    assert {json.loads(lines_of(path)[0])["version"] for path in files.values()} == {1}
    assert load(files["study"]).to_frame()["square"].tolist() == [4, 9]
    assert [row["solver"] for row in load(files["cross_check"]).failures] == ["frequencies"]
    assert "FAILED: 1 of 2 runs" in repr(load(files["cross_check"]))
    assert load(files["runtimes"]).to_frame()["verdict"].tolist() == ["reached", "inaccurate"]
    assert load(files["bounds"]).records()[0]["radius"] == pytest.approx(0.2223873415)


def test_progress_appears_once_a_study_is_slow(capsys):
    run_study(lambda rng, wait: time.sleep(wait) or {}, {"wait": [1.05, 0]}, progress=True)
    assert "1/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replicates": 0}, "replicates must be"),
        ({"replicates": 10**9}, "a study has from 1 to"),
        ({"workers": 0}, "workers must be"),
        ({"rng": -1}, "rng must be"),
        ({"grid": {"n": []}}, "a study has from 1 to"),
        ({"grid": {"n": [1, 1]}}, "listed twice"),
        ({"grid": {"n": [len]}}, "dictionary from labels"),
        ({"function": lambda rng, n, scale: 1.5}, "must return dictionaries"),
        ({"function": lambda rng, n, scale: {"f": len}}, "a row holds"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(mt.InputError, match=message):
        run_study(**{"function": draw, "grid": GRID} | arguments)

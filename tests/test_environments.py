"""The package works wherever it is run."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import mtp2opt as mt
from mtp2opt.datasets import simulated
from mtp2opt.jit import kernel

TABLES = [simulated.draw(simulated.bilinear_pmf(40, 2), 10**k, rng=k) for k in range(3, 9)]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_a_plain_fit_loads_no_heavy_library():
    code = "import sys, mtp2opt; mtp2opt.fit_table([[1, 2], [2, 1]]); print(*sys.modules)"
    assert not {"cvxpy", "pandas", "matplotlib"} & set(python(code).stdout.split())


def test_without_ecos():
    code = """if True:
        import sys
        sys.modules["ecos"] = None
        import mtp2opt as mt
        print(mt.fit_table([[1, 2], [2, 1]], solver="clarabel").certificate.ok)
        try:
            mt.fit_table([[1, 2], [2, 1]], solver="ecos")
        except mt.InputError as error:
            print(error)
    """
    assert python(code).stdout.startswith("True\nECOS is not installed")


def test_kernels_compile_with_nowhere_to_cache():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # no file, so Numba finds no folder for it
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(namespace["double"], cache=True)
    assert kernel(namespace["double"])(21) == 42


def test_threads_give_the_serial_answers():
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(mt.fit_table, TABLES * 4))
    assert all(library in threadpool_info() for library in before)
    for fit, table in zip(fits, TABLES * 4, strict=True):
        np.testing.assert_allclose(fit.pmf, mt.fit_table(table).pmf, rtol=1e-12)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_give_the_serial_answers():
    expected = [mt.fit_table(table).pmf for table in TABLES]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        fits = list(pool.map(mt.fit_table, TABLES, timeout=120))
    np.testing.assert_allclose([fit.pmf for fit in fits], expected, rtol=1e-12)


def test_every_public_name_loads():
    assert all(getattr(mt, name) is not None for name in mt.__all__)

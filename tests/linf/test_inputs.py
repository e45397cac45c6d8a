import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from mtp2opt import InputError, linf

both = pytest.mark.parametrize("function", [linf.radius, linf.intervals])


@pytest.mark.parametrize(
    "counts",
    [
        [6, 0, 0, 1, 0, 0],
        [4, 0, 0],
        [1, 0, 3, 2, 4],
        [9],
        [1],
        [0, 1],
        [10**6, 10**6],
        [2 * 10**7, 10**7, 3],
        [10**12],
        [10**12 - 1, 1],
        [5 * 10**11, 5 * 10**11],
    ],
    ids=str,
)
@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-100])
def test_awkward_counts(counts, delta):
    found, n = linf.intervals(counts, delta=delta), sum(counts)
    assert ((found.low >= 0) & (found.low <= found.estimate)).all()
    assert ((found.estimate <= found.high) & (found.high <= 1)).all()
    assert ((found.low == 0) == (found.counts <= 1)).all()
    # An unseen symbol of any smaller mass goes unnoticed with probability above delta.
    floor = -np.expm1(np.log(delta) / n)
    ceiling = linf.radius(counts, delta=delta, method="mcdiarmid")
    assert floor <= linf.radius(counts, delta=delta) <= ceiling
    assert floor <= found.unseen_high <= found.radius <= ceiling
    for method in ("moment", "moment-simplified", "bernstein", "bernstein-sharp")[2 * (n == 1) :]:
        assert floor <= linf.radius(counts, delta=delta, method=method) < np.inf


def test_one_symbol_leaves_room_for_only_a_few_unseen_draws():
    assert 3 < 10**12 * linf.radius([10**12]) < 10


def test_narrow_types_are_widened_before_summing():
    assert linf.intervals(np.array([2**24, 1, 1, 1], np.float32)).n == 2**24 + 3
    assert linf.intervals(np.array([200, 200], np.uint8)).n == 400


@pytest.mark.parametrize("method", linf.METHODS)
def test_containers_order_and_zeros_change_nothing(method):
    counts = np.array([3, 9, 0, 5])
    expected = linf.radius([9, 5, 3], method=method)
    for same in counts, Counter("a" * 3 + "b" * 9 + "c" * 5), pd.Series(counts, dtype="Int64"):
        assert linf.radius(same, method=method) == pytest.approx(expected, rel=1e-14)
    assert counts.tolist() == [3, 9, 0, 5]


@both
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([3, -1], "entry 1 is negative"),
        ([3, 0.5], "entry 1 is not a whole number"),
        ({"a": 3, "b": np.nan}, "entry 1 is NaN"),
        ([np.inf], "infinite"),
        ([0, 0], "all zero"),
        ([], "empty"),
        ([[1, 2], [3, 4]], "1-D"),
        (["a", "b"], "text"),
        ([10**12, 1], "above the limit"),
        ([2**62] * 4, "above the limit"),
        ([10**30], "above the limit"),
        (pd.Series([1, 2], index=["a", "a"]), "'a' twice"),
    ],
)
def test_bad_counts(function, counts, message):
    with pytest.raises(InputError, match=message):
        function(counts)


@both
@pytest.mark.parametrize("delta", [0, -0.1, 1, 95, 1e-101, np.nan, "0.05", None])
def test_bad_delta(function, delta):
    with pytest.raises(InputError, match="delta must be"):
        function([3, 4], delta=delta)


@both
def test_a_confidence_level_is_not_taken_for_delta(function):
    with pytest.raises(InputError, match=r"for 95% confidence use delta=0\.05$"):
        function([3, 4], delta=0.95)
    with pytest.raises(TypeError):
        function([3, 4], 0.05)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([3, 4], {"method": "moment", "m": 3}, "even"),
        ([3, 4], {"method": "moment", "m": 0}, "at least 1"),
        ([3, 4], {"method": "moment", "m": 10**6}, "from 2 to 500"),
        ([3, 4], {"m": 4}, "does not take it"),
        ([3, 4], {"method": "best"}, "choose from majorization"),
        ([1], {"method": "moment"}, "at least 2 observations"),
    ],
)
def test_bad_options(counts, options, message):
    with pytest.raises(InputError, match=message):
        linf.radius(counts, **options)


def test_numerical_calls_load_no_heavy_library():
    script = (
        "import sys, mtp2opt; print(mtp2opt.linf.intervals({'a': 3}), mtp2opt.linf.radius([3]));"
        "sys.exit(len({'pandas', 'matplotlib', 'cvxpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_values_of_a_counter():
    assert linf.radius(Counter("a" * 60 + "b" * 40).values()) == linf.radius([60, 40])

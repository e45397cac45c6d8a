import math
import pickle
from collections import defaultdict
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import stats

from mtp2opt import InputError, linf

ZIPF = np.arange(1.0, 101) ** -1.1 / (np.arange(1.0, 101) ** -1.1).sum()


def exact_law(p, n, most_frequent=False):
    """Map each value of the error to its probability, in rational arithmetic."""
    law = defaultdict(Fraction)
    for head in product(range(n + 1), repeat=len(p) - 1):
        if sum(head) <= n:
            pairs = list(zip((*head, n - sum(head)), p, strict=True))
            chance = math.factorial(n) * math.prod(q**c / math.factorial(c) for c, q in pairs)
            errors = [abs(Fraction(c, n) - q) for c, q in pairs]
            winners = [e for e, (c, _) in zip(errors, pairs, strict=True) if c == max(pairs)[0]]
            for error in (chosen := winners if most_frequent else [max(errors)]):
                law[error] += chance / len(chosen)
    return law


def tail(law, t):
    return sum(chance for error, chance in law.items() if error > t)


def quantile(law, delta):
    return float(min(t for t in law if tail(law, t) <= Fraction(str(delta))))


@pytest.mark.parametrize(
    ("weights", "n"),
    [
        ([1], 5),
        ([1, 1], 1),
        ([1, 1], 2),
        ([1, 1], 40),
        ([1, 999], 12),
        ([1, 1, 1], 20),
        ([7, 2, 1, 0], 13),
        ([5, 2, 2, 2], 11),
        ([1] * 7, 3),
    ],
)
def test_exact_oracle_against_enumeration(weights, n):
    law = exact_law([Fraction(weight, sum(weights)) for weight in weights], n)
    p = np.array(weights) / sum(weights)
    for t in [0, *law, 1]:
        expected = float(tail(law, t))
        assert linf.oracle_tail(p, n, float(t)) == pytest.approx(expected, rel=1e-11, abs=1e-35)
    for delta in (0.5, 0.05, 1e-4, 1e-22):
        assert linf.oracle_radius(p, n, delta=delta) == pytest.approx(quantile(law, delta))


def test_reference_values():
    assert linf.oracle_tail([0.5, 0.3, 0.15, 0.04, 0.01], 100, 0.1) == pytest.approx(0.05240043060)
    assert linf.oracle_tail([0.01] * 100, 1000, 0.012) == pytest.approx(0.02691547635)
    assert linf.oracle_radius(ZIPF, 1000) == pytest.approx(0.02704952689)
    assert linf.oracle_radius(ZIPF, 10**5, delta=1e-10) == pytest.approx(0.008657221945)


@pytest.mark.parametrize(("n", "reach"), [(10**5, 300), (10**5, 1400), (10**6, 4400)])
def test_tiny_tails_keep_their_digits(n, reach):
    mean = 3 * n // 10
    expected = stats.binom.sf(mean + reach, n, 0.3) + stats.binom.cdf(mean - reach - 1, n, 0.3)
    assert linf.oracle_tail([0.3, 0.7], n, reach / n) / expected == pytest.approx(1, rel=1e-10)


def test_simulation_agrees_with_the_exact_oracle_within_its_error():
    exact = linf.oracle_radius(ZIPF[:8] / ZIPF[:8].sum(), 10**4)
    runs = [
        linf.simulate_oracle(ZIPF[:8] / ZIPF[:8].sum(), 10**4, replicates=1000, rng=seed)
        for seed in range(200)
    ]
    assert np.mean([run.low - 1e-12 <= exact <= run.high + 1e-12 for run in runs]) > 0.92
    spread = np.std([run.radius for run in runs])
    assert np.mean([run.standard_error for run in runs]) == pytest.approx(spread, rel=0.25)


def test_simulation_is_reproducible():
    simulated = pickle.loads(pickle.dumps(linf.simulate_oracle(ZIPF, 50, rng=3)))
    assert float(simulated) == linf.oracle_radius(ZIPF, 50, method="simulate", rng=3)


@pytest.mark.parametrize("delta", [0.5, 0.2, 0.05])
def test_oracle_for_the_most_frequent_symbol(delta):
    p = [Fraction(weight, 20) for weight in (2, 11, 7)]
    expected = quantile(exact_law(p, 6, most_frequent=True), delta)
    options = {"delta": delta, "target": "most-frequent", "replicates": 10**5, "rng": 0}
    assert linf.simulate_oracle(p, 6, **options).radius == pytest.approx(expected)


@pytest.mark.parametrize(
    ("p", "n", "options", "message"),
    [
        ([0.5, 0.5], 10, {"delta": 1e-23}, "between 1e-22 and 0.5"),
        ([0.5, 0.50001], 10, {}, "adds up to 1.00001"),
        ([1.5, -0.5], 10, {}, "negative"),
        ([0.5, 0.5], 0, {}, "at least 1"),
        ([0.5, 0.5], 2.5, {}, "whole number"),
        ([0.5, 0.5], 10**6 + 1, {}, "simulate"),
        ([0.5, 0.5], 10, {"method": "guess"}, "exact, simulate"),
        ([0.5, 0.5], 10, {"method": "simulate", "delta": 1e-4}, "10/delta = 100000"),
    ],
)
def test_bad_input(p, n, options, message):
    with pytest.raises(InputError, match=message):
        linf.oracle_radius(p, n, **options)

import math

import numpy as np
import pytest

from hedgerow.interfaces import numerics
from hedgerow_cpu.backend import CpuBackend

RANDOM = np.random.default_rng(0)
EXPONENTS = np.r_[RANDOM.normal(size=50_000) * 5, RANDOM.uniform(-700, 700, 50_000), 0.0]
POSITIVES = np.r_[np.exp(EXPONENTS), 1 + RANDOM.normal(size=1000) * 1e-9, 5e-324, 1e-310, 1.7e308]


def test_exp_and_log_are_accurate():
    assert np.allclose(numerics.exp(EXPONENTS), np.exp(EXPONENTS), rtol=1e-15, atol=0)
    assert np.allclose(numerics.log(POSITIVES), np.log(POSITIVES), rtol=1e-15, atol=0)


@pytest.mark.parametrize("length", [1, 2, 5, 8, 9, 23])
def test_ordered_sum_follows_its_written_order(length):
    terms = RANDOM.normal(size=length) * 10.0 ** RANDOM.integers(-8, 8, length)
    p = [0.0] * 8
    for index, term in enumerate(terms):
        p[index % 8] += term
    total = numerics.ordered_sum(terms)
    assert total == ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]))
    assert total == pytest.approx(math.fsum(terms))


def test_draws_are_splitmix64_s():
    first_outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert numerics.draw(np.uint64(1234567), np.arange(3)).tolist() == first_outputs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cpu_sorts_long_columns_as_numpy_does(dtype):
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-44, -1e-44, 3.0]
    wide = RANDOM.normal(size=9000) * 10.0 ** RANDOM.integers(-30, 30, 9000)
    columns = (
        wide,
        RANDOM.choice(odd, 9000),
        np.full(9000, np.nan),
        np.full(9000, -2),
        np.arange(9000),
    )
    features = np.column_stack(columns).astype(dtype)
    for found, column in zip(
        CpuBackend(2).sort_columns(features, np.arange(5)), features.T, strict=True
    ):
        assert np.array_equal(found, np.sort(column[~np.isnan(column)]))

import math

import numba
import numpy as np
import pytest

from hedgerow.interfaces import numerics
from hedgerow_cpu.backend import CpuBackend
from hedgerow_cpu.kernels import vectors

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


def test_vectors_round_integers_to_floats_as_numpy_does():
    convert = numba.njit(
        lambda whole, reals, at: vectors.store(
            reals, at, 0, vectors.as_floats(vectors.load(whole, at, 0))
        )
    )
    random = np.random.default_rng(0)
    whole = random.integers(-(2**63), 2**63, (300, 8)) >> random.integers(0, 63, (300, 8))
    whole[0] = 0, -1, -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**62 + 2**9
    reals = np.empty(whole.shape)
    for at in range(len(whole)):
        convert(whole, reals, at)
    assert reals.tobytes() == whole.astype(np.float64).tobytes()


def test_leaf_sums_round_ties_to_even_at_every_size():
    halves = np.array([0.5, 1.5, 2.5, 2.0**31 + 0.5, 2.0**32 - 0.5, 2.0**32 + 1.5, 2.0**51 + 0.5])
    terms = np.r_[halves, 2.0**62 - 2**9, 2.0**52 + 1, 0.49999999999999994]
    values, groups = np.stack((terms, -terms, terms[::-1])), np.arange(3, dtype=np.int32)
    sums = CpuBackend(1).fixed_sums(values, np.ones(len(terms)), groups, 3)
    assert sums.tolist() == [[round(term) for term in row] for row in values.tolist()]

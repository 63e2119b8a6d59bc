"""The back end's functions of whole arrays, against the reference back end's."""

import numpy as np
import pytest

from gpu.helpers import REFERENCE, TINY, assert_same_bits
from hedgerow._objectives.losses import OBJECTIVES, SquaredError
from hedgerow.interfaces import numerics
from hedgerow_gpu.tuning import Tuning

SHAPES = [(0, 3), (1, 1), (9000, 1), (1500, 7), (40, 256), (37, 300)]


def spread_values(shape, dtype, seed=0):
    """Of many sizes, with zeros and float32 subnormals."""
    random = np.random.default_rng(seed)
    values = random.normal(size=shape) * 10.0 ** random.integers(-6, 3, shape)
    values[random.random(shape) < 0.1] = 0
    values[:, -1:] = random.integers(-900, 900, (shape[0], 1)) * float(TINY)
    return values.astype(dtype)


def test_exp_and_log_give_the_written_bits(gpu):
    random = np.random.default_rng(0)
    edges = [0.0, -0.0, 700, -700, 1e300, -np.inf, np.inf, np.nan, 5e-324]
    powers = np.concatenate((random.uniform(-720, 720, 20_000), random.normal(size=20_000), edges))
    assert_same_bits(gpu.to_host(gpu.exp(gpu.to_device(powers))), numerics.exp(powers))
    positives = np.concatenate(
        (numerics.exp(powers), [5e-324, 1e-310, numerics.SQRT_HALF, 1.7e308])
    )
    assert_same_bits(gpu.to_host(gpu.log(gpu.to_device(positives))), numerics.log(positives))


def test_casts_keep_subnormals(gpu):
    narrow = spread_values((50, 3), np.float32)
    wide = gpu.xp.astype(gpu.to_device(narrow).T, np.float64)
    assert_same_bits(gpu.to_host(wide), narrow.T.astype(np.float64))
    halved = gpu.xp.astype(wide * 0.5, np.float32)
    assert_same_bits(gpu.to_host(halved), (narrow.T.astype(np.float64) * 0.5).astype(np.float32))


def test_cupy_itself_flushes_subnormals(gpu):
    """The reason for the casts above, and what the stand-in imitates."""
    assert gpu.to_device(np.array([TINY])).astype(np.float64).tolist() == [0.0]


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-2, 1::3], np.ravel])
def test_large_arrays_go_up_in_pieces(gpu, monkeypatch, view):
    monkeypatch.setattr("hedgerow_gpu.transfers.PIECE_BYTES", 1000)
    array = view(np.arange(30_000).reshape(200, 150))
    loaded = gpu.to_device(array)
    assert loaded.flags.c_contiguous
    assert_same_bits(gpu.to_host(loaded), array)


def test_rows_are_mapped_in_blocks(gpu, monkeypatch):
    monkeypatch.setattr("hedgerow_gpu.arrays.BLOCK_CELLS", 90)
    values, sizes = spread_values((100, 3), np.float64), []

    def double_two(some, nothing):
        sizes.append((some.shape[0], nothing))
        return (some + some)[:, :2]

    result = gpu.map_rows(double_two, gpu.to_device(values), None)
    assert sizes == [(30, None)] * 3 + [(10, None)]
    assert_same_bits(gpu.to_host(result), 2 * values[:, :2])


def test_row_samples(gpu):
    arguments = 2**64 - 5, 2**32 - 3000, 2999, np.array([0.6 * 2**64, 2**62], np.uint64)
    assert_same_bits(gpu.to_host(gpu.sample_rows(*arguments)), REFERENCE.sample_rows(*arguments))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_column_reductions(gpu, shape, dtype):
    values = spread_values(shape, dtype)
    loaded, largest = gpu.to_device(values), REFERENCE.magnitudes(values)
    assert_same_bits(gpu.magnitudes(loaded), largest)
    limits = largest / 4096
    assert_same_bits(gpu.count_small(loaded, limits), REFERENCE.count_small(values, limits))
    scales = np.ldexp(1.0, 49 - np.frexp(largest)[1])
    assert_same_bits(gpu.fixed_sums(loaded, scales), REFERENCE.fixed_sums(values, scales))
    groups = np.random.default_rng(1).integers(30, size=shape[0], dtype=np.int32)
    wanted = REFERENCE.fixed_sums(values, scales, groups, 30)
    for gpu.tuning in (Tuning(), Tuning(leaf_bytes=100)):
        assert_same_bits(gpu.fixed_sums(loaded, scales, gpu.to_device(groups), 30), wanted)


def test_a_value_that_is_not_finite_has_infinite_magnitude(gpu):
    values = np.ones((700, 4), np.float32)
    values[[5, 300, 699], [0, 1, 2]] = np.nan, -np.inf, -np.nan
    assert gpu.magnitudes(gpu.to_device(values)).tolist() == [np.inf, np.inf, np.inf, 1]


@pytest.mark.parametrize("shape", SHAPES)
def test_adding_leaves(gpu, shape):
    margins, leaves = spread_values(shape, np.float32), spread_values((9, shape[1]), np.float32, 1)
    nodes = np.random.default_rng(2).integers(9, size=shape[0], dtype=np.int32)
    loaded = gpu.to_device(margins)
    gpu.add_leaves(loaded, gpu.to_device(nodes), leaves)
    assert_same_bits(gpu.to_host(loaded), margins + leaves[nodes])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sorted_columns(gpu, dtype, order):
    features = np.asarray(spread_values((3000, 4), dtype), order=order)
    features[:4, 0] = np.nan, np.inf, -np.inf, -np.nan
    features[:, 1] = np.nan
    columns = np.array([0, 1, 3], np.int32)
    wanted = REFERENCE.sort_columns(features, columns)
    for found, values in zip(gpu.sort_columns(features, columns), wanted, strict=True):
        np.testing.assert_array_equal(gpu.to_host(found), values)


class Namesake(SquaredError):
    def gradients(self, ops, labels, margins):
        return labels - margins, ops.xp.ones_like(margins)


@pytest.mark.parametrize("weight_columns", [0, 1, "all"])
@pytest.mark.parametrize("n_outputs", [1, 3, 21])
@pytest.mark.parametrize("kind", [*OBJECTIVES, Namesake])
def test_gradients(gpu, kind, n_outputs, weight_columns):
    shape = 400, n_outputs
    labels = (np.random.default_rng(3).random(shape) < 0.3).astype(np.float32)
    margins = spread_values((400, n_outputs + 1), np.float32)[:, :-1] * 5
    width = n_outputs if weight_columns == "all" else weight_columns
    weights = np.abs(spread_values((400, width), np.float32, 4)) if width else None
    arrays = labels, margins, weights
    found = gpu.gradients(kind(), *(a if a is None else gpu.to_device(a) for a in arrays))
    assert_same_bits(gpu.to_host(found), REFERENCE.gradients(kind(), *arrays))

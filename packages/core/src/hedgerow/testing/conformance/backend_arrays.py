"""Tests of a back end's array functions against the reference back end's."""

from typing import Any, Final

import numpy as np
import pytest

from hedgerow._objectives.losses import OBJECTIVES, SquaredError
from hedgerow.interfaces import Array, ArrayOps, Mixture, TreeBackend, numerics
from hedgerow.testing.reference_backend import ReferenceBackend

from .samples import assert_same_bits, spread_values

REFERENCE: Final = ReferenceBackend()

_SHAPES: Final = [(0, 3), (1, 1), (9000, 1), (1500, 7), (40, 256), (37, 300)]


class _Namesake(SquaredError):
    """A user's subclass, for which a fused kernel of its parent must not stand in."""

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        return labels - margins, ops.xp.ones_like(margins)


class ArrayTests:
    def test_exp_and_log(self, device: TreeBackend) -> None:
        random = np.random.default_rng(0)
        edges = [0.0, -0.0, 700, -700, 1e300, -np.inf, np.inf, np.nan, 5e-324]
        powers = np.concatenate(
            (random.uniform(-720, 720, 20_000), random.normal(size=20_000), edges)
        )
        assert_same_bits(device.to_host(device.exp(device.to_device(powers))), numerics.exp(powers))
        positives = np.append(numerics.exp(powers), [5e-324, 1e-310, numerics.SQRT_HALF, 1.7e308])
        positives = positives[~np.isnan(positives)]
        found = device.log(device.to_device(positives))
        assert_same_bits(device.to_host(found), numerics.log(positives))

    def test_casts_keep_subnormals(self, device: TreeBackend) -> None:
        narrow = spread_values((50, 3), np.float32)
        wide = device.xp.astype(device.to_device(narrow).T, device.xp.float64)
        assert_same_bits(device.to_host(wide), narrow.T.astype(np.float64))
        halved = device.to_host(device.xp.astype(wide * 0.5, device.xp.float32))
        assert_same_bits(halved, (narrow.T.astype(np.float64) * 0.5).astype(np.float32))

    def test_row_samples(self, device: TreeBackend) -> None:
        limits = np.array([2**64 - 2**60, 2**63, 2**62], np.uint64)
        arguments = 2**64 - 5, 2**32 - 3000, 2999, limits
        found = device.to_host(device.sample_rows(*arguments))
        assert_same_bits(found, REFERENCE.sample_rows(*arguments))

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("shape", _SHAPES, ids=str)
    def test_column_reductions(self, device: TreeBackend, shape: Any, dtype: Any) -> None:
        values = spread_values(shape, dtype)
        loaded, largest = device.to_device(values), REFERENCE.magnitudes(values)
        assert_same_bits(device.magnitudes(loaded), largest)
        limits = largest / 4096
        assert_same_bits(device.count_small(loaded, limits), REFERENCE.count_small(values, limits))
        scales = np.ldexp(1.0, 49 - np.frexp(largest)[1])
        assert_same_bits(device.fixed_sums(loaded, scales), REFERENCE.fixed_sums(values, scales))
        groups = np.random.default_rng(1).integers(30, size=shape[0], dtype=np.int32)
        found = device.fixed_sums(loaded, scales, device.to_device(groups), 30)
        assert_same_bits(found, REFERENCE.fixed_sums(values, scales, groups, 30))

    def test_a_value_that_is_not_finite_has_infinite_magnitude(self, device: TreeBackend) -> None:
        values = np.ones((700, 4), np.float32)
        values[[5, 300, 699], [0, 1, 2]] = np.nan, -np.inf, -np.nan
        assert device.magnitudes(device.to_device(values)).tolist() == [np.inf, np.inf, np.inf, 1]

    def test_mixing_columns(self, device: TreeBackend) -> None:
        random, values = np.random.default_rng(0), spread_values((200, 21), np.float32)
        columns = random.integers(21, size=30, dtype=np.int32)
        mixture = Mixture(np.array([0, 1, 9, 30]), columns, random.normal(size=30))
        found = device.mix_columns(device.to_device(values), mixture)
        assert_same_bits(device.to_host(found), REFERENCE.mix_columns(values, mixture))

    @pytest.mark.parametrize("shape", _SHAPES, ids=str)
    def test_adding_leaves(self, device: TreeBackend, shape: Any) -> None:
        margins = spread_values(shape, np.float32)
        leaves = spread_values((9, shape[1]), np.float32, seed=1)
        nodes = np.random.default_rng(2).integers(9, size=shape[0], dtype=np.int32)
        loaded = device.to_device(margins.copy())
        device.add_leaves(loaded, device.to_device(nodes), leaves)
        assert_same_bits(device.to_host(loaded), margins + leaves[nodes])

    @pytest.mark.parametrize("order", ["C", "F"])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_sorted_columns(self, device: TreeBackend, dtype: Any, order: Any) -> None:
        features = np.asarray(spread_values((9000, 5), dtype), order=order)
        features[:5, 0] = np.nan, np.inf, -np.inf, -np.nan, -0.0
        features[:, 1:3] = np.nan, -2
        columns = np.array([0, 1, 2, 4], np.int32)
        wanted = REFERENCE.sort_columns(features, columns)
        for found, values in zip(device.sort_columns(features, columns), wanted, strict=True):
            np.testing.assert_array_equal(device.to_host(found), values)

    @pytest.mark.parametrize("n_outputs", [1, 3, 21])
    @pytest.mark.parametrize("kind", [*OBJECTIVES, _Namesake])
    def test_gradients(self, device: TreeBackend, kind: Any, n_outputs: int) -> None:
        labels = (np.random.default_rng(3).random((400, n_outputs)) < 0.3).astype(np.float32)
        margins = spread_values((400, n_outputs + 1), np.float32)[:, :-1] * 5
        by_cell = np.abs(spread_values((400, n_outputs), np.float32, seed=4))
        for weights in (None, by_cell[:, -1:].copy(), by_cell):
            arrays = labels, margins, weights
            loaded = [array if array is None else device.to_device(array) for array in arrays]
            found = device.to_host(device.gradients(kind(), *loaded))
            assert_same_bits(found, REFERENCE.gradients(kind(), *arrays))

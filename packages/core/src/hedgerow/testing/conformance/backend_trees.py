"""Tests of a back end's tree growth and prediction against the reference back end's."""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np
import pytest
from scipy import sparse

from hedgerow.interfaces import (
    LEAF,
    VOTE_SCALE,
    Cuts,
    FeatureBins,
    Features,
    HistogramPlan,
    HostArray,
    Indices,
    SplitCandidates,
    TreeBackend,
    Trees,
)

from .backend_arrays import REFERENCE
from .samples import TINY, assert_same_bits, feature_bins, whole_number_cuts

_CONTAINERS: Final = {"dense": np.asarray, "sparse": sparse.csr_array}


class GrowthTests:
    @pytest.mark.parametrize("container", _CONTAINERS)
    @pytest.mark.parametrize(
        ("widest", "n_lanes", "bits"),
        [(255, 2, 16), (255, 3, 32), (30, 33, 16), (256, 5, 16), (3000, 2, 32), (66_000, 3, 16)],
    )
    def test_a_tree_grows_as_on_the_reference(
        self, device: TreeBackend, container: str, widest: int, n_lanes: int, bits: int
    ) -> None:
        random = np.random.default_rng(widest)
        bins = feature_bins(
            [9, 20, widest, 2, 70, 1, 12, 40, 6],
            categorical=[0, 0, widest > 60_000, 0, 1, 0, 1, 0, 0],
            has_missing=[1, 0, 1, 0, 1, 1, 0, 0, 0],
        )
        features = _CONTAINERS[container](_draw_features(bins, 5000))
        gradients = random.normal(size=(5000, n_lanes)).astype(np.float32)
        gradients[:, -1] = np.abs(gradients[:, -1]) ** 9
        gradients[random.random(5000) < 0.2] = 0
        searched = bins if n_lanes % 2 == 0 else bins.take(_ids(0, 2, 3, 8))
        _assert_same_growth(device, features, bins, searched, gradients, bits)

    @pytest.mark.parametrize("bits", [16, 32])
    def test_a_forest_s_whole_gradients_keep_every_bit(
        self, device: TreeBackend, bits: int
    ) -> None:
        bins, limit = feature_bins([5] * 5), 2 ** (bits - 1)
        gradients = np.random.default_rng(0).integers([1 - limit, 0], limit, (500, 2), np.int32)
        _assert_same_growth(device, _draw_features(bins, 500), bins, bins, gradients, bits)

    @pytest.mark.parametrize("n_rows", [0, 1, 33])
    def test_few_rows_and_many_lanes(self, device: TreeBackend, n_rows: int) -> None:
        bins = feature_bins([5] * 5)
        gradients = np.random.default_rng(0).random((n_rows, 600), np.float32)
        _assert_same_growth(device, _draw_features(bins, n_rows), bins, bins, gradients, 16)

    @pytest.mark.parametrize("container", _CONTAINERS)
    @pytest.mark.parametrize("bits", [16, 32])
    def test_the_largest_gradients_in_one_bin_do_not_overflow(
        self, device: TreeBackend, container: str, bits: int
    ) -> None:
        bins = feature_bins([5] * 5)
        features = _CONTAINERS[container](np.ones((70_000, 5), np.float32))
        gradients = np.tile(np.array([-9, 9, -(2.0 ** (2 - bits)), 9], np.float32), (70_000, 1))
        _assert_same_growth(device, features, bins, bins, gradients, bits)


class PredictorTests:
    @pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("n_outputs", [1, 8, 19])
    def test_margins_votes_and_leaves(
        self, device: TreeBackend, n_outputs: int, dtype: Any, container: Any
    ) -> None:
        random, trees = np.random.default_rng(1), _two_trees(n_outputs)
        codes = random.choice([0, 1, 31, 32, 63, 64, 65, 128, 10**6, -1, np.nan], (3000, 2))
        numbers = random.choice(np.array([0, TINY, 2 * TINY, -np.inf, np.inf, np.nan]), (3000, 1))
        features = container(np.hstack((codes, numbers)).astype(dtype))
        starts = np.column_stack((random.integers(4, size=3000), np.zeros(3000))).astype(np.int32)

        def walk(backend: TreeBackend) -> list[HostArray]:
            margins = backend.to_device(np.zeros((3000, n_outputs), np.float32))
            votes = backend.to_device(np.ones((3000, n_outputs), np.int64))
            nodes, predictor = backend.to_device(starts.copy()), backend.predictor(trees)
            for _ in range(2):
                predictor.add_margins(backend.load_features(features), margins)
            predictor.add_votes(features, votes)
            predictor.descend(features, nodes)
            return [backend.to_host(array) for array in (margins, votes, nodes)]

        for found, wanted in zip(walk(device), walk(REFERENCE), strict=True):
            assert_same_bits(found, wanted)


def _ids(*numbers: int) -> Indices:
    return np.array(numbers, np.int32)


def _draw_features(bins: FeatureBins, n_rows: int) -> HostArray:
    random, n_values = np.random.default_rng(0), bins.sizes - bins.has_missing
    features = random.integers(n_values, size=(n_rows, len(bins))) - 2.5 * ~bins.categorical
    features[random.random(features.shape) < 0.4] = 0
    features[(random.random(features.shape) < 0.1) & bins.has_missing] = np.nan
    return np.asarray(features, np.float32)


def _draw_splits(cuts: Cuts, features: list[int], n_lanes: int) -> SplitCandidates:
    splits = SplitCandidates.none(len(features), n_lanes, cuts.category_words)
    splits.feature[:] = features
    splits.bin[:] = (cuts.bins.sizes[features] - 1) // 2 * ~cuts.bins.categorical[features]
    splits.missing_left[:] = np.arange(len(features)) % 2
    random = np.random.default_rng(features)
    splits.categories[:] = random.integers(2**64, size=splits.categories.shape, dtype=np.uint64)
    return splits


def _assert_same_growth(
    device: TreeBackend,
    features: Features,
    bins: FeatureBins,
    searched: FeatureBins,
    gradients: HostArray,
    bits: int,
) -> None:
    cuts, n_lanes = whole_number_cuts(bins), gradients.shape[1]

    def grow(backend: TreeBackend) -> Iterator[HostArray]:
        """Grow a tree of three levels, and yield every result that a caller can see."""
        rows = backend.bin_table([features], features.shape, cuts, 0).new_rows(backend)
        scales = np.full(n_lanes, 1.0 if gradients.dtype == np.int32 else 2.0 ** (bits - 2))
        yield rows.start_tree(backend.to_device(gradients), scales, n_lanes - 1, bits, None)
        rows.reserve(4, searched.n_bins)

        def histograms(built: Indices, slots: Indices, parent_slots: Indices) -> HostArray:
            return rows.histograms(HistogramPlan(searched, built, slots, parent_slots)).to_array()

        yield histograms(_ids(0), _ids(2), _ids())
        yield rows.partition(_ids(0), 1, _draw_splits(cuts, [1], n_lanes), None)
        yield histograms(_ids(2), _ids(0), _ids(2))
        splits = _draw_splits(cuts, [2, 0], n_lanes)
        decisions = rows.decide(_ids(2, 1), splits)
        yield decisions
        yield rows.partition(_ids(2, 1), 3, splits, decisions)
        yield histograms(_ids(3, 6), _ids(3, 1), _ids(0))
        yield rows.partition(_ids(3, 5, 6), 7, _draw_splits(cuts, [3, 4, 2], n_lanes), None)
        yield backend.to_host(rows.row_nodes(_ids(4, *range(7, 13))))
        yield histograms(_ids(7, 8, 9, 12), _ids(0, 1, 2, 3), _ids())

    for found, wanted in zip(grow(device), grow(REFERENCE), strict=True):
        assert_same_bits(found, wanted)


def _two_trees(n_outputs: int) -> Trees:
    """Return a tree that splits on a subnormal threshold and two bitsets, and a single leaf."""
    values = np.random.default_rng(0).uniform(-1, 1, (5, n_outputs)).astype(np.float32)
    values[:, 1:2] = TINY * np.arange(1, 6, dtype=np.float32)[:, None]
    # Votes that are halfway between two integers, and the largest.
    values[:, 2:3] = np.array([[0.5], [1.5], [-2.5], [-0.75], [VOTE_SCALE]]) / VOTE_SCALE
    return Trees(
        n_nodes=_ids(7, 1),
        feature=_ids(2, 0, 1, *[LEAF] * 5),
        left=_ids(1, 3, 5, 0, 0, 0, 0, 0),
        threshold=np.array([float(TINY), *[0] * 7]),
        missing_left=np.array([1, 0, 1, 0, 0, 0, 0, 0], bool),
        n_words=_ids(0, 1, 2, 0, 0, 0, 0, 0),
        gain=np.zeros(8),
        cover=np.zeros(8),
        bitsets=np.array([2**63 + 1, 2**31 + 2**32, 1], np.uint64),
        values=values,
    )

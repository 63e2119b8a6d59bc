"""A slow back end in plain NumPy. Every other back end must give its bytes."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import (
    LEAF,
    VOTE_SCALE,
    Array,
    BinnedRows,
    Cuts,
    Features,
    Flags,
    Floats,
    HistogramPlan,
    Histograms,
    HostArray,
    Indices,
    Predictor,
    SplitCandidates,
    SplitEvaluator,
    Sums,
    TreeBackend,
    Trees,
    Words,
    numerics,
)

from .reference_splits import ReferenceEvaluator


class ReferenceBackend(TreeBackend):
    xp = np

    def to_device(self, array: Array) -> Array:
        return np.asarray(array)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def exp(self, values: Array) -> Array:
        return numerics.exp(values)

    def log(self, values: Array) -> Array:
        return numerics.log(values)

    def split_evaluator(self) -> SplitEvaluator:
        return ReferenceEvaluator()

    def sort_columns(self, features: Features, columns: Indices) -> list[Array]:
        return [np.sort(column[~np.isnan(column)]) for column in features[:, columns].T]

    def bin_rows(self, features: Features, cuts: Cuts, first_feature: int) -> BinnedRows:
        return _Rows(_dense(features), cuts, first_feature)

    def sample_rows(self, key: int, first_row: int, n_rows: int, limits: Words) -> Array:
        draws = numerics.draw(np.uint64(key), first_row + np.arange(n_rows))
        return (draws[:, None] < limits).sum(axis=1, keepdims=True).astype(np.float32)

    def magnitudes(self, values: Array) -> Floats:
        sizes = np.where(np.isnan(values), np.inf, np.abs(values))
        return np.asarray(sizes.max(axis=0, initial=0.0), np.float64)

    def count_small(self, gradients: Array, limits: Floats) -> Sums:
        nonzero = gradients != 0
        return np.stack((nonzero.sum(0), (nonzero & (np.abs(gradients) < limits)).sum(0)))

    def fixed_sums(
        self, values: Array, scales: Floats, groups: Array | None = None, n_groups: int = 1
    ) -> Sums:
        sums = np.zeros((n_groups, len(scales)), np.int64)
        groups = np.zeros(len(values), np.int32) if groups is None else groups
        np.add.at(sums, groups, np.rint(values * scales).astype(np.int64))
        return sums

    def add_leaves(self, margins: Array, row_nodes: Array, node_values: Array) -> None:
        margins += node_values[row_nodes]

    def predictor(self, trees: Trees) -> Predictor:
        return _Predictor(trees)


class _Rows(BinnedRows):
    def __init__(self, features: Floats, cuts: Cuts, first_feature: int) -> None:
        self._all_bins = cuts.bins
        self.bins: dict[int, Sums] = {}
        for feature, column in enumerate(features.T, first_feature):
            edges = cuts.upper_edges[cuts.bins.offsets[feature] : cuts.bins.offsets[feature + 1]]
            found = column if cuts.bins.categorical[feature] else np.searchsorted(edges, column)
            self.bins[feature] = np.where(np.isnan(column), len(edges) - 1, found).astype(np.int64)

    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        limit = 2 ** (bits - 1) - 1
        self.lanes = np.clip(np.rint(gradients * scales), -limit, limit).astype(np.int64)
        hessians = self.lanes[:, n_outputs:]
        np.maximum(hessians, gradients[:, n_outputs:] > 0, out=hessians)
        self.nodes = np.zeros(len(gradients), np.int32)
        totals: Sums = self.lanes.sum(axis=0)
        return totals

    def reserve(self, n_slots: int, n_bins: int) -> None:
        self.pool: dict[int, Sums] = {}
        self.capacity = n_slots, n_bins

    def histograms(self, plan: HistogramPlan) -> Histograms:
        if plan.slots.max() >= self.capacity[0] or plan.bins.n_bins > self.capacity[1]:
            raise IndexError("The plan does not fit the reserved pool.")
        return _Histograms(self, plan)

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        left = np.zeros(-(-len(self.nodes) // 64) * 64, bool)
        for index, node in enumerate(nodes):
            rows = np.flatnonzero(self.nodes == node)
            feature = splits.feature[index]
            bins = self.bins[feature][rows]
            if self._all_bins.categorical[feature]:
                left[rows] = _in_bitset(splits.categories[index], bins)
            else:
                left[rows] = bins <= splits.bin[index]
            if self._all_bins.has_missing[feature]:
                left[rows[bins == self._all_bins.sizes[feature] - 1]] = splits.missing_left[index]
        return np.packbits(left, bitorder="little").view("<u8")

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        decisions = self.decide(nodes, splits) if decisions is None else decisions
        right = ~_in_bitset(decisions, np.arange(len(self.nodes)))
        counts = np.zeros((len(nodes), 2), np.int64)
        for index, node in enumerate(nodes):
            rows = self.nodes == node
            self.nodes[rows] = first_child + 2 * index + right[rows]
            counts[index] = np.bincount(right[rows], minlength=2)
        return counts

    def row_nodes(self, leaves: Indices) -> Array:
        return self.nodes


class _Histograms(Histograms):
    def __init__(self, rows: _Rows, plan: HistogramPlan) -> None:
        self._pool, self._plan, self.bins = rows.pool, plan, plan.bins
        self._built = np.zeros((len(plan.built), plan.bins.n_bins, rows.lanes.shape[1]), np.int64)
        for histogram, node in zip(self._built, plan.built, strict=True):
            inside = rows.nodes == node
            for feature, offset in zip(plan.bins.features, plan.bins.offsets, strict=False):
                np.add.at(histogram, offset + rows.bins[feature][inside], rows.lanes[inside])

    def built_parts(self, bounds: Sums) -> list[Array]:
        return np.split(self._built, self.bins.offsets[bounds[1:-1]], axis=1)

    def adopt(self, owned: slice, sums: Array) -> None:
        self.bins, self._built = self.bins.take(owned), np.array(sums)

    def to_array(self) -> Sums:
        self._pool.update(zip(self._plan.built_slots, self._built, strict=True))
        for slot, child in zip(self._plan.parent_slots, self._built, strict=False):
            self._pool[slot] = self._pool[slot] - child
        return np.stack([self._pool[slot] for slot in self._plan.slots])


class _Predictor(Predictor):
    def __init__(self, trees: Trees) -> None:
        self._trees = [trees.between(index, index + 1) for index in range(len(trees))]

    def add_margins(self, features: Features, margins: Array) -> None:
        for leaves in self._leaves(features):
            margins += leaves

    def add_votes(self, features: Features, votes: Array) -> None:
        for leaves in self._leaves(features):
            votes += np.rint(leaves.astype(np.float64) * VOTE_SCALE).astype(np.int64)

    def _leaves(self, features: Features) -> Iterator[Array]:
        """Each tree's values, (rows, outputs)."""
        nodes = np.zeros((features.shape[0], len(self._trees)), np.int32)
        self.descend(features, nodes)
        for tree, reached in zip(self._trees, nodes.T, strict=True):
            yield tree.values[tree.leaf_offsets[reached]]

    def descend(self, features: Features, nodes: Array) -> None:
        features = _dense(features)
        for tree, reached in zip(self._trees, nodes.T, strict=True):
            for node in np.flatnonzero(tree.feature != LEAF):
                rows = np.flatnonzero(reached == node)
                values = features[rows, tree.feature[node]]
                left = values <= tree.threshold[node]
                if tree.n_words[node]:
                    bitset = tree.bitsets[tree.word_offsets[node] : tree.word_offsets[node + 1]]
                    left = _in_bitset(bitset, np.nan_to_num(values).astype(np.int64))
                left[np.isnan(values)] = tree.missing_left[node]
                reached[rows] = tree.left[node] + ~left


def _dense(features: Features) -> Floats:
    return np.asarray(features.toarray() if issparse(features) else features, np.float64)


def _in_bitset(words: Words, members: Sums) -> Flags:
    bits = np.unpackbits(np.ascontiguousarray(words, "<u8").view(np.uint8), bitorder="little")
    return np.isin(members, np.flatnonzero(bits))

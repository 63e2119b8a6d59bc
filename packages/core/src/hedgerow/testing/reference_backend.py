"""A slow back end in plain NumPy. Every other back end must give its bytes."""

from collections.abc import Iterable

import numpy as np

from hedgerow.interfaces import (
    Array,
    BinnedRows,
    BinnedTable,
    BinningBackend,
    Cuts,
    Features,
    Flags,
    Floats,
    HistogramPlan,
    Histograms,
    HostTable,
    Indices,
    SplitCandidates,
    SplitEvaluator,
    Sums,
    TreeBackend,
    Words,
)
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.interfaces.predictors import NumpyBackend

from .reference_splits import ReferenceEvaluator


class ReferenceBackend(NumpyBackend, TreeBackend):
    def split_evaluator(self) -> SplitEvaluator:
        return ReferenceEvaluator()

    def bin_table(
        self, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> BinnedTable:
        on_host = (block if is_sparse(block) else self.to_host(block) for block in blocks)
        return _Table.of(on_host, shape, cuts, first_feature)


class _Table(HostTable):
    def new_rows(self, backend: BinningBackend) -> BinnedRows:
        return _Rows(self) if isinstance(backend, ReferenceBackend) else super().new_rows(backend)


class _Rows(BinnedRows):
    def __init__(self, table: BinnedTable) -> None:
        self._all_bins = table.cuts.bins
        # Going through values gives a bin to the cells that a sparse table does not store.
        blocks = (block.toarray() if is_sparse(block) else block for block in table.values())
        columns = enumerate((column for block in blocks for column in block.T), table.first_feature)
        self.bins = {feature: table.cuts.bins_of(feature, column) for feature, column in columns}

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


def _in_bitset(words: Words, members: Sums) -> Flags:
    bits = np.unpackbits(np.ascontiguousarray(words, "<u8").view(np.uint8), bitorder="little")
    return np.isin(members, np.flatnonzero(bits))

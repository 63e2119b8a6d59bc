"""The binned training rows, and the tree that is growing on them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Final, cast

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    SUM,
    Array,
    BinnedRows,
    Cuts,
    FeatureBins,
    Floats,
    GrownTrees,
    Growth,
    HistogramPlan,
    Histograms,
    Indices,
    RowSearch,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
    TreeBackend,
    Words,
)

from .batch_plan import FeatureDraws, PoolPlan, grows_by_whole_levels
from .binning import Bins
from .builders import Builder, DenseBuilder, SparseBuilder, SplitGradients
from .device import Device, ceil_div
from .evaluator import GpuEvaluator
from .growing import TreeBatch, grow
from .histograms import GpuHistograms
from .nodes import COUNT, RANGE, ROWS, node_size, nodes_to_search
from .partition import EarlyPartition, Partitioner
from .searches import RowSource
from .spans import RowOrder
from .transfers import download
from .tuning import Tuning

#: The trees that are growing may take this share of the device's memory, besides the pool.
_BATCH_SHARE: Final = 1 / 8


class GpuRows(BinnedRows):
    def __init__(
        self,
        backend: TreeBackend,
        device: Device,
        tuning: Tuning,
        bins: Bins,
        cuts: Cuts,
        n_threads: int = 1,
    ) -> None:
        """Prepare to grow trees, on one of `n_threads` threads that share the device."""
        self._n_threads = n_threads
        self._backend, self._device, self._tuning = backend, device, tuning
        self._bins, self._cuts, self._n_rows = bins, cuts, bins.table.shape[0]
        self._order = RowOrder(device, self._n_rows)
        self._partitioner = Partitioner(device, bins, self._order)
        self._buffers: dict[str, Array] = {}
        self._last_builder: tuple[tuple[bytes, int], Builder] | None = None
        self.most_searched_rows = tuning.row_search_rows

    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        # `sample` is not needed: the histogram kernels pass over gradient words that are zero.
        device, n_lanes, wide = self._device, len(scales), bits == 32
        shape = self._n_rows, n_lanes if wide else ceil_div(n_lanes, 2)
        words = self._buffer("words", shape, np.uint32)
        self._gradients = SplitGradients(words[None], wide, n_lanes)
        self._is_only_rank = False
        self._partitioner.start_tree()
        factors, totals = device.put_together(scales, np.zeros(n_lanes, SUM))
        device.kernel("quantise", "quantise", Real=gradients.dtype).sweep(
            shape,
            gradients,
            self._n_rows,
            n_lanes,
            n_outputs,
            factors,
            wide,
            shape[1],
            words,
            totals,
            self._order.rows,
        )
        return download(device, totals)

    def reserve(self, n_slots: int, n_bins: int) -> None:
        self._pool = self._buffer("pool", (n_slots, n_bins * self._gradients.n_lanes), SUM)

    def histograms(self, plan: HistogramPlan) -> Histograms:
        n_lanes, (n_slots, slot_size) = self._gradients.n_lanes, self._pool.shape
        if plan.slots.max() >= n_slots or plan.bins.n_bins * n_lanes > slot_size:
            raise IndexError("The plan does not fit the reserved pool.")
        # A left child's number is odd, and its sibling's the next.
        paired = plan.built[: len(plan.parent_slots)]
        early = self._early(np.concatenate((plan.built, (paired - 1 ^ 1) + 1), dtype=INDEX))
        histograms = GpuHistograms(self._device, self._pool, n_lanes, plan, early)
        if len(plan.bins):
            builder, n_rows = self._builder(plan.bins), self._order.ranges(plan.built)[:, 1].sum()
            spans = self._order.spans(plan.built, plan.built_slots, builder.chunk_rows(int(n_rows)))
            histograms.clear(spans)
            builder.build(self._gradients, self._order.rows, spans, self._pool)
        return histograms

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        # A subclass may search in another way.
        return partial(self._search_rows, evaluator) if type(evaluator) is GpuEvaluator else None

    def tree_batch(
        self, evaluator: SplitEvaluator, growth: Growth, n_lanes: int, most: int
    ) -> list[BinnedRows]:
        if (plan := self._plan(evaluator, growth, self._cuts.bins, n_lanes)) is None:
            return [self]
        widest = min(self._n_rows, 1 << min(growth.max_depth, 32))
        count = min(
            ceil_div(most, self._n_threads),
            self._tuning.batch_trees,
            self._room(n_lanes, widest) // self._n_threads,
            growth.histogram_budget // max(8 * plan.n_slots * self._cuts.bins.n_bins * n_lanes, 1),
        )
        return [self, *(self._another(1) for _ in range(count - 1))]

    def for_threads(self, most: int, n_lanes: int) -> list["GpuRows"]:
        """Return a view for each of up to `most` threads that grow a forest's trees.

        The host takes longer to read a large tree than the device to grow it.
        """
        tuning, n_rows = self._tuning, self._n_rows
        n_slots = 4 * ceil_div(n_rows, tuning.row_search_rows)
        count = min(
            most,
            tuning.forest_threads,
            self._room(n_lanes, n_rows),
            self._backend.histogram_budget // (8 * n_slots * self._cuts.bins.n_bins * n_lanes),
        )
        if count < 2 or n_rows < tuning.least_threaded_rows:
            return [self]
        return [self._another(count) for _ in range(count)]

    def grow_trees(
        self,
        views: Sequence[BinnedRows],
        evaluator: SplitEvaluator,
        growth: Growth,
        roots: Sequence[SplitSearch],
        keys: Words,
        pure: bool,
    ) -> list[GrownTrees | None]:
        own = cast(Sequence[GpuRows], views)
        grown: list[GrownTrees | None] = []
        for view in own:
            view._is_only_rank = True
        # One launch reads one kind of gradient word.
        for _, alike in groupby(own, lambda view: (view._gradients.wide, view._gradients.n_lanes)):
            some = slice(len(grown), len(grown) + len(run := list(alike)))
            grown += run[0]._grow(run, evaluator, growth, roots[some], keys[some], pure)
        return grown

    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        return self._partitioner.decide(nodes, splits)

    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        return self._partitioner.partition(nodes, first_child, splits, decisions)

    def row_nodes(self, leaves: Indices) -> Array:
        return self._partitioner.row_nodes(leaves)

    def _another(self, n_threads: int) -> "GpuRows":
        return GpuRows(self._backend, self._device, self._tuning, self._bins, self._cuts, n_threads)

    def _room(self, n_lanes: int, widest: int) -> int:
        """Return how many trees may grow at once, if a level has at most `widest` nodes."""
        # Gradients, their words and the order, each twice; and two levels' nodes with spare rows.
        node_words = node_size(n_lanes, self._cuts.category_words) + 4
        tree_bytes = 16 * self._n_rows * (n_lanes + 1) + 16 * widest * node_words
        fitting = int(_BATCH_SHARE * self._device.memory_bytes / tree_bytes)
        return min(fitting, self._tuning.batch_rows // self._n_rows)

    def _plan(
        self, evaluator: SplitEvaluator, growth: Growth, features: FeatureBins, n_lanes: int
    ) -> PoolPlan | None:
        """Plan the pool for trees that grow on the device, or return None if the core must."""
        if type(evaluator) is not GpuEvaluator or not grows_by_whole_levels(growth, self._n_rows):
            return None
        return PoolPlan.of(self._tuning, growth, self._n_rows, 8 * features.n_bins * n_lanes)

    def _grow(
        self,
        views: Sequence["GpuRows"],
        evaluator: SplitEvaluator,
        growth: Growth,
        roots: Sequence[SplitSearch],
        keys: Words,
        pure: bool,
    ) -> list[GrownTrees | None]:
        device, features, n_lanes = self._device, self._cuts.bins, self._gradients.n_lanes
        draws = FeatureDraws(self._backend, growth, len(features), keys)
        if len(draws.features) < len(features):
            features = features.take(draws.features)
        plan = self._plan(evaluator, growth, features, n_lanes)
        if plan is None or roots[0].rules.monotone is not None:
            return [None] * len(views)
        gradients, order = self._gradients, self._order.rows[None]
        if len(views) > 1:
            words = device.call(device.cupy.concat, [view._gradients.words for view in views])
            gradients = replace(gradients, words=words)
            # Every root has all the rows, and nothing is in the second half yet.
            roots_rows, order = (
                order[:, : self._n_rows],
                device.empty((len(views), order.size), order.dtype),
            )
            device.call(order.__setitem__, np.s_[:, : self._n_rows], roots_rows)
        self.reserve(len(views) * plan.n_slots, features.n_bins)
        searcher = cast(GpuEvaluator, evaluator).searcher(device, features, roots[0])
        batch = TreeBatch(
            device=device,
            tuning=self._tuning,
            bins=self._bins,
            growth=growth,
            roots=roots,
            pure=pure,
            draws=draws,
            gradients=gradients,
            order=order,
            plan=plan,
            pool=self._pool,
            builder=self._builder(features),
            searcher=searcher,
        )
        trees = grow(batch)
        for at, (view, (_, ranges)) in enumerate(zip(views, trees, strict=True)):
            view._order.adopt(order[at], ranges)
        return [grown for grown, _ in trees]

    def _search_rows(
        self, evaluator: GpuEvaluator, nodes: Indices, bins: FeatureBins, search: SplitSearch
    ) -> SplitCandidates:
        table = nodes_to_search(search, ROWS)
        table[:, RANGE] = self._order.ranges(nodes)
        rows = RowSource(self._bins, self._gradients, self._order.rows, int(table[:, COUNT].mean()))
        early = self._early(nodes)
        return evaluator.best_splits(self._device, bins, search, table, None, rows, early)

    def _early(self, nodes: Indices) -> EarlyPartition | None:
        """Return a partition to launch with the search, unless another rank's split may win."""
        return EarlyPartition(self._partitioner, nodes) if self._is_only_rank else None

    def _builder(self, features: FeatureBins) -> Builder:
        n_words = self._gradients.words.shape[2]
        key = features.features.tobytes(), n_words
        if self._last_builder is None or self._last_builder[0] != key:
            kind = SparseBuilder if self._bins.table.is_sparse else DenseBuilder
            builder = kind(self._device, self._tuning, self._bins, features, n_words)
            self._last_builder = key, builder
        return self._last_builder[1]

    def _buffer(self, name: str, shape: tuple[int, int], dtype: Any) -> Array:
        """Return a named buffer, which is kept from tree to tree and only ever grows."""
        size = shape[0] * shape[1]
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = self._device.empty(size, dtype)
        return self._buffers[name][:size].reshape(shape)

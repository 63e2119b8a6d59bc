"""Finding the best split of each node of a batch."""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import (
    BinnedRows,
    Cuts,
    Flags,
    Floats,
    Growth,
    HistogramPlan,
    Indices,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
    Words,
)

from .constraints import NodeLimits
from .pool import Pool
from .quantising import SplitGradients
from .random_thresholds import RandomThresholds
from .sampling import FeatureSampler

#: Trees with no more nodes than this on a level gain too little by searching rows to compile it.
_SHALLOW: Final = 128

#: Keeping histograms pays for nodes with this many rows for each bin of a feature.
_ROWS_PER_BIN: Final = 2

#: Bounds the memory for drawing nodes' features.
_MASK_CELLS: Final = 2**18


class Nodes(NamedTuple):
    """A batch of nodes of one tree."""

    ids: Indices
    keys: Words
    totals: Sums  #: (nodes, lanes)
    depths: Indices

    def take(self, positions: Sums) -> "Nodes":
        totals = self.totals.take(positions, axis=0)
        return Nodes(self.ids[positions], self.keys[positions], totals, self.depths[positions])


@dataclass(frozen=True)
class SplitContext:
    """The binned rows, cuts, rules and evaluator that every split search of one tree shares."""

    layout: Layout
    rows: BinnedRows
    cuts: Cuts
    evaluator: SplitEvaluator
    rules: SplitRules
    category_cost: float

    def search_of(
        self, nodes: Nodes, units: Floats, allowed: Flags | None, bounds: Floats | None
    ) -> SplitSearch:
        return SplitSearch(
            rules=self.rules,
            units=units,
            totals=nodes.totals,
            keys=nodes.keys,
            allowed=allowed,
            bounds=bounds,
            category_cost=self.category_cost,
            category_words=self.cuts.category_words,
        )


class TreeSearch:
    """The split search of one tree."""

    def __init__(
        self,
        context: SplitContext,
        sampler: FeatureSampler,
        limits: NodeLimits,
        gradients: SplitGradients,
        growth: Growth,
    ) -> None:
        widest_level = growth.widest_level
        self._context, self._sampler, self._limits = context, sampler, limits
        self._gradients, n_lanes = gradients, len(gradients.units)

        columns, bins = context.layout.columns, context.cuts.bins
        first, stop = np.searchsorted(sampler.features, (columns.start, columns.stop))
        # The same object from tree to tree lets a back end keep what it derives from it.
        self._bins = bins if stop - first == len(bins) else bins.take(sampler.features[first:stop])
        bin_budget = max(1, growth.histogram_budget // (8 * n_lanes))
        self._pool = Pool(context.rows, self._bins, bin_budget, widest_level)

        # Subtraction saves half of the rows or more, but takes every bin of every feature.
        few_features = sampler.node_share <= 1 / 3
        bins_each = self._bins.n_bins / max(len(self._bins), 1)
        worth_pooling = np.inf if few_features else _ROWS_PER_BIN * bins_each
        self._pooled_rows = min(worth_pooling, context.rows.most_searched_rows)
        self._row_search = None
        self._evaluator = context.evaluator
        if growth.random_thresholds:
            self._evaluator = RandomThresholds(context.evaluator)
        is_direct = not growth.random_thresholds and context.layout.row_ranks.size == 1
        if is_direct and (few_features or widest_level > _SHALLOW):
            self._row_search = context.rows.row_search(context.evaluator)

    def root(self, root: Nodes, keep: bool) -> SplitCandidates:
        streamed = None if self._row_search is None else np.array([self._pooled_rows == np.inf])
        return self._search(root, np.array([2]), streamed, {}, keep)

    def children(
        self, parents: Indices, children: Nodes, counts: Sums, keep: bool
    ) -> SplitCandidates:
        """Find the best splits of each parent's left and right child, given their row counts."""
        streamed = None
        if self._row_search is not None:
            few_rows = counts[:, 0] + counts[:, 1] < self._pooled_rows
            self._pool.release(parents[few_rows])
            streamed = few_rows.repeat(2)
        subtracted = {
            2 * pair + (counts.item(pair, 1) < counts.item(pair, 0)): parent
            for pair, parent in self._pool.kept_among(parents)
        }
        return self._search(children, counts.ravel(), streamed, subtracted, keep)

    def _search(
        self,
        nodes: Nodes,
        counts: Sums,
        streamed: Flags | None,
        subtracted: dict[int, int],
        keep: bool,
    ) -> SplitCandidates:
        """Find the best splits over all ranks, trying more features for a node that has none.

        `streamed` nodes are searched from their rows, and `subtracted` is for `Pool.plans`.
        """
        layout, (first, *further) = self._context.layout, self._sampler.attempts
        splittable = self._gradients.may_split(nodes.totals, self._context.rules)
        # Ranks that hold other columns may count otherwise, so no collective call depends on this.
        wanted = splittable & (counts > 1)
        best = layout.agree(self._attempt(nodes, wanted, streamed, subtracted, keep, first))
        if keep and np.count_nonzero(best.gain) < len(best):
            self._pool.release(nodes.ids[best.gain == 0])
        for attempt in further:
            if not (waiting := splittable & (best.gain == 0)).any():
                break
            found = self._attempt(nodes, wanted & waiting, streamed, {}, False, attempt)
            best = SplitCandidates.best_of([best, layout.agree(found)])
        return best

    def _attempt(
        self,
        nodes: Nodes,
        wanted: Flags,
        streamed: Flags | None,
        subtracted: dict[int, int],
        keep: bool,
        attempt: range,
    ) -> SplitCandidates:
        """Return this rank's best split of each wanted node, among one attempt's features."""
        cuts = self._context.cuts
        found = SplitCandidates.none(len(wanted), nodes.totals.shape[1], cuts.category_words)
        pooled = (wanted if streamed is None else wanted & ~streamed).nonzero()[0].tolist()
        alone = [at for at in pooled if at not in subtracted and at ^ 1 not in subtracted]
        for some, plans in self._pool.plans(nodes.ids, subtracted, alone, keep):
            search = self._rules_for(nodes.take(some), attempt)
            parts = [self._evaluate(plan, search) for plan in plans]
            found.records[some] = SplitCandidates.best_of(parts).records
        if self._row_search is not None and streamed is not None and len(self._bins):
            others, step = (wanted & streamed).nonzero()[0], max(1, _MASK_CELLS // len(cuts.bins))
            for start in range(0, len(others), step):
                batch = nodes.take(some := others[start : start + step])
                search = self._rules_for(batch, attempt)
                found.records[some] = self._row_search(batch.ids, self._bins, search).records
        return found

    def _rules_for(self, nodes: Nodes, attempt: range) -> SplitSearch:
        allowed = self._sampler.allowed(nodes.depths, nodes.keys, attempt)
        if (permitted := self._limits.allowed(nodes.ids)) is not None:
            allowed = permitted if allowed is None else allowed & permitted
        bounds = self._limits.bounds(nodes.ids)
        return self._context.search_of(nodes, self._gradients.units, allowed, bounds)

    def _evaluate(self, plan: HistogramPlan, search: SplitSearch) -> SplitCandidates:
        histograms = self._context.rows.histograms(plan)
        self._context.layout.reduce(histograms)
        return self._evaluator.evaluate(histograms, search)

"""Finding the best split of a batch of nodes within a bounded pool of histograms."""

from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    BinnedRows,
    Cuts,
    FeatureBins,
    Floats,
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
from .layout import Layout
from .sampling import FeatureSampler


@dataclass(frozen=True)
class Nodes:
    """Nodes of one depth."""

    ids: Indices
    keys: Words
    totals: Sums  #: (nodes, lanes)
    depth: int

    def take(self, positions: Sums | slice) -> "Nodes":
        return Nodes(self.ids[positions], self.keys[positions], self.totals[positions], self.depth)


@dataclass(frozen=True)
class Searcher:
    """What a tree's search works with."""

    layout: Layout
    rows: BinnedRows
    cuts: Cuts
    evaluator: SplitEvaluator
    rules: SplitRules
    budget: int  #: bytes of histograms, the same on every rank
    category_cost: float


class TreeSearch:
    """The split search of one tree.

    A node's histogram is kept while there is room, so that only its smaller child need be built.
    Features whose histogram alone is over the budget go in several batches, and nothing is kept.
    """

    def __init__(
        self,
        searcher: Searcher,
        sampler: FeatureSampler,
        limits: NodeLimits,
        units: Floats,
        widest_level: int,
    ) -> None:
        self._searcher = searcher
        self._sampler = sampler
        self._limits = limits
        self._units = units
        self._category_words = searcher.cuts.category_words

        columns = searcher.layout.columns
        first, stop = np.searchsorted(sampler.features, (columns.start, columns.stop))
        bins = searcher.cuts.bins
        # The same object from tree to tree lets a back end keep what it derives from it.
        bins = bins if stop - first == len(bins) else bins.take(sampler.features[first:stop])
        bin_budget = max(1, searcher.budget // (8 * len(units)))
        self._batches = _feature_batches(bins, bin_budget)
        n_bins = max(batch.n_bins for batch in self._batches)
        affordable = max(1, bin_budget // max(n_bins, 1))
        # Slots that are never kept, so that a batch of nodes always has room to work.
        self._working_slots = max(1, min(affordable // 4, widest_level))
        n_slots = min(affordable, widest_level + self._working_slots)
        searcher.rows.reserve(n_slots, n_bins)
        self._free = list(range(n_slots - 1, -1, -1))
        self._keepable = n_slots - self._working_slots if len(self._batches) == 1 else 0
        self._kept: dict[int, int] = {}

    def root(self, root: Nodes, keep: bool) -> SplitCandidates:
        return self._search(root, [0], [], keep)

    def children(
        self, parents: Indices, children: Nodes, counts: Sums, keep: bool
    ) -> SplitCandidates:
        """`children` are the left and right child of each parent in turn, with these row counts."""
        subtracted, parent_slots = [], []
        both_built: list[int] = []
        right_is_smaller = (counts[:, 1] < counts[:, 0]).tolist()
        for pair, parent in enumerate(parents.tolist()):
            if parent in self._kept:
                subtracted.append(2 * pair + right_is_smaller[pair])
                parent_slots.append(self._kept.pop(parent))
            else:
                both_built += (2 * pair, 2 * pair + 1)
        return self._search(children, subtracted + both_built, parent_slots, keep)

    def _search(
        self, nodes: Nodes, built: list[int], parent_slots: list[int], keep: bool
    ) -> SplitCandidates:
        """Build the nodes at the positions `built`; the first have their parent's histogram."""
        best = SplitCandidates.none(len(nodes.ids), len(self._units), self._category_words)
        done = 0
        while done < len(built):
            some = built[done : done + len(self._free)]
            parents = parent_slots[done : done + len(some)]
            done += len(some)
            slots = [self._free.pop() for _ in some]
            positions = np.array(some + [position ^ 1 for position in some[: len(parents)]])
            batch = nodes.take(positions)
            best.records[positions] = self._evaluate(batch, slots, parents).records
            for node, slot in zip(batch.ids.tolist(), slots + parents, strict=True):
                waiting_parents = max(0, len(parent_slots) - done)
                if keep and len(self._kept) + waiting_parents < self._keepable:
                    self._kept[node] = slot
                else:
                    self._free.append(slot)
        winners = self._searcher.layout.agree(best)
        for node in nodes.ids[winners.gain == 0].tolist():
            if node in self._kept:
                self._free.append(self._kept.pop(node))
        return winners

    def _evaluate(self, nodes: Nodes, slots: list[int], parent_slots: list[int]) -> SplitCandidates:
        searcher = self._searcher
        allowed = self._sampler.allowed(nodes.depth, nodes.keys)
        if (permitted := self._limits.allowed(nodes.ids)) is not None:
            allowed = permitted if allowed is None else allowed & permitted
        search = SplitSearch(
            rules=searcher.rules,
            units=self._units,
            totals=nodes.totals,
            keys=nodes.keys,
            allowed=allowed,
            bounds=self._limits.bounds(nodes.ids),
            category_cost=searcher.category_cost,
            category_words=self._category_words,
        )
        placement = nodes.ids[: len(slots)], np.array(slots, INDEX), np.array(parent_slots, INDEX)
        found = []
        for bins in self._batches:
            histograms = searcher.rows.histograms(HistogramPlan(bins, *placement))
            searcher.layout.reduce(histograms)
            found.append(searcher.evaluator.evaluate(histograms, search))
        return SplitCandidates.best_of(found)


def _feature_batches(bins: FeatureBins, bin_budget: int) -> list[FeatureBins]:
    """Runs of features within the budget, of at least one feature each."""
    if bins.n_bins <= bin_budget:
        return [bins]
    batches, start = [], 0
    while start < len(bins):
        fitting = np.searchsorted(bins.offsets, bins.offsets[start] + bin_budget, side="right") - 1
        stop = max(start + 1, int(fitting))
        batches.append(bins.take(slice(start, stop)))
        start = stop
    return batches

"""Finding the best split of each node of a batch."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow.interfaces import (
    BinnedRows,
    Cuts,
    Flags,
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
from .pool import Pool
from .quantising import SplitGradients
from .sampling import FeatureSampler

#: Trees with no more nodes than this on a level gain too little by searching rows to compile it.
_SHALLOW: Final = 128

#: Keeping histograms pays for nodes with this many rows for each bin of a feature.
_ROWS_PER_BIN: Final = 2

#: Bounds the memory for drawing nodes' features.
_MASK_CELLS: Final = 2**18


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
    """The split search of one tree."""

    def __init__(
        self,
        searcher: Searcher,
        sampler: FeatureSampler,
        limits: NodeLimits,
        gradients: SplitGradients,
        widest_level: int,
    ) -> None:
        self._searcher, self._sampler, self._limits = searcher, sampler, limits
        self._gradients, n_lanes = gradients, len(gradients.units)

        columns, bins = searcher.layout.columns, searcher.cuts.bins
        first, stop = np.searchsorted(sampler.features, (columns.start, columns.stop))
        # The same object from tree to tree lets a back end keep what it derives from it.
        self._bins = bins if stop - first == len(bins) else bins.take(sampler.features[first:stop])
        bin_budget = max(1, searcher.budget // (8 * n_lanes))
        self._pool = Pool(searcher.rows, self._bins, bin_budget, widest_level)

        # Subtraction saves half of the rows or more, but takes every bin of every feature.
        few_features = sampler.node_share <= 1 / 3
        bins_each = self._bins.n_bins / max(len(self._bins), 1)
        self._pooled_rows = np.inf if few_features else _ROWS_PER_BIN * bins_each
        self._row_search = None
        if (few_features or widest_level > _SHALLOW) and searcher.layout.row_ranks.size == 1:
            self._row_search = searcher.rows.row_search(searcher.evaluator)

    def root(self, root: Nodes, keep: bool) -> SplitCandidates:
        pooled = self._row_search is None or self._pooled_rows < np.inf
        return self._search(root, np.array([2]), np.array([pooled]), [], root.ids[:0], keep)

    def children(
        self, parents: Indices, children: Nodes, counts: Sums, keep: bool
    ) -> SplitCandidates:
        """`children` are the left and right child of each parent in turn, with these row counts."""
        pooled = np.ones(len(parents), bool)
        if self._row_search is not None:
            pooled = counts[:, 0] + counts[:, 1] >= self._pooled_rows
            self._pool.release(parents[~pooled])
        pairs, smaller = self._pool.holds(parents), (counts[:, 1] < counts[:, 0]).tolist()
        subtracted = [2 * pair + smaller[pair] for pair in pairs]
        return self._search(
            children, counts.ravel(), pooled.repeat(2), subtracted, parents[pairs], keep
        )

    def _search(
        self,
        nodes: Nodes,
        counts: Sums,
        pooled: Flags,
        subtracted: list[int],
        parents: Indices,
        keep: bool,
    ) -> SplitCandidates:
        """The siblings of the nodes at the positions `subtracted` come from their `parents`."""
        searcher, winners = self._searcher, None
        waiting = ~self._gradients.unsplittable(nodes.totals, searcher.rules)
        for attempt in self._sampler.attempts:
            found = SplitCandidates.none(
                len(counts), nodes.totals.shape[1], searcher.cuts.category_words
            )
            # Ranks that hold other columns may count otherwise, so this is not in `waiting`.
            wanted = waiting & (counts > 1)
            wanted[subtracted + [position ^ 1 for position in subtracted]] = False
            built = subtracted + (wanted & pooled).nonzero()[0].tolist()
            for some, plans in self._pool.plans(nodes.ids, built, parents, keep):
                search = self._rules_for(nodes.take(some), attempt)
                parts = [self._evaluate(plan, search) for plan in plans]
                found.records[some] = SplitCandidates.best_of(parts).records
            if self._row_search is not None:
                streamed = (wanted & ~pooled).nonzero()[0]
                step = max(1, _MASK_CELLS // len(searcher.cuts.bins))
                for start in range(0, len(streamed) if len(self._bins) else 0, step):
                    batch = nodes.take(some := streamed[start : start + step])
                    search = self._rules_for(batch, attempt)
                    found.records[some] = self._row_search(batch.ids, self._bins, search).records

            found = searcher.layout.agree(found)
            winners = found if winners is None else SplitCandidates.best_of([winners, found])
            unsplit = winners.gain == 0
            self._pool.release(nodes.ids[unsplit])
            waiting &= unsplit
            if not waiting.any():
                break
            subtracted, parents = [], parents[:0]
        return winners or found

    def _rules_for(self, nodes: Nodes, attempt: range) -> SplitSearch:
        allowed = self._sampler.allowed(nodes.depth, nodes.keys, attempt)
        if (permitted := self._limits.allowed(nodes.ids)) is not None:
            allowed = permitted if allowed is None else allowed & permitted
        return SplitSearch(
            rules=self._searcher.rules,
            units=self._gradients.units,
            totals=nodes.totals,
            keys=nodes.keys,
            allowed=allowed,
            bounds=self._limits.bounds(nodes.ids),
            category_cost=self._searcher.category_cost,
            category_words=self._searcher.cuts.category_words,
        )

    def _evaluate(self, plan: HistogramPlan, search: SplitSearch) -> SplitCandidates:
        histograms = self._searcher.rows.histograms(plan)
        self._searcher.layout.reduce(histograms)
        return self._searcher.evaluator.evaluate(histograms, search)

"""A rank's binned training rows, with the state of the tree that is growing on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from .bins import FeatureBins
from .dtypes import Array, Floats, Indices, Sums, Words
from .fused import GrownTrees, Growth, PlainRounds
from .histograms import HistogramPlan, Histograms
from .splits import SplitCandidates, SplitEvaluator, SplitSearch

#: The best splits of some nodes among some features, straight from this rank's rows.
RowSearch: TypeAlias = Callable[[Indices, FeatureBins, SplitSearch], SplitCandidates]


class BinnedRows(ABC):
    """This rank's binned training rows, and the state of the one tree that is growing on them.

    Nodes are numbered from the root, 0, in the order in which they are made.
    """

    #: Nodes of more rows than this get histograms, even where `row_search` would do less work.
    most_searched_rows: float = np.inf

    @abstractmethod
    def start_tree(
        self, gradients: Array, scales: Floats, n_outputs: int, bits: int, sample: Array | None
    ) -> Sums:
        """Quantise the split gradients, put every row in the root, and return its local totals.

        `gradients` is (rows, lanes), float32 or int32. Each is multiplied by its lane's scale in
        float64, rounded to the nearest integer (ties to even) and clamped to ``2**(bits - 1) - 1``
        either way; `bits` is 16 or 32. In the lanes past `n_outputs`, a positive value gives at
        least 1. Where `sample`, (rows, 1) float32, is zero, the row's gradients are zero too, so
        that histograms may skip it. It is partitioned like any other row.
        """

    @abstractmethod
    def reserve(self, n_slots: int, n_bins: int) -> None:
        """After `start_tree`, make room for this many histograms of up to `n_bins` bins."""

    @abstractmethod
    def histograms(self, plan: HistogramPlan) -> Histograms:
        """Start to build a plan's histograms, within the room that `reserve` made."""

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        """Optional: return a search that gives that evaluator's splits and keeps no histogram.

        Deep trees use it for nodes of few rows or few allowed features.
        """
        return None

    def tree_batch(
        self, evaluator: SplitEvaluator, growth: Growth, n_lanes: int, most: int
    ) -> list["BinnedRows"]:
        """Optional: up to `most` views of these rows, one for each tree that `grow_trees` takes."""
        return [self]

    def grow_trees(
        self,
        views: Sequence["BinnedRows"],
        evaluator: SplitEvaluator,
        growth: Growth,
        roots: Sequence[SplitSearch],
        keys: Words,
        pure: bool,
    ) -> list[GrownTrees | None]:
        """Optional: after `start_tree`, make every split that the core's grower would, on one rank.

        Each of the `views`, from `tree_batch`, gets a tree, or None to leave it to the core.
        `keys`, (trees, 4), seed the draws of a tree's rows, its features, its levels' features and
        its root. With `pure`, each row's gradients are either zero or its Hessians.
        """
        return [None] * len(views)

    def boost(
        self,
        evaluator: SplitEvaluator,
        growth: Growth,
        rounds: PlainRounds,
        keys: Words,
        rates: Floats,
    ) -> GrownTrees | None:
        """Optional: run the first of the rounds that have these `keys`, (rounds, 4), or several.

        `rates` are their learning rates. It stops before a round whose gradients or leaves are not
        finite. None declines.
        """
        return None

    def descend(self, left: Indices, splits: SplitCandidates) -> Array | None:
        """Optional: `row_nodes` for a finished tree, given each node's left child and split."""
        return None

    @abstractmethod
    def decide(self, nodes: Indices, splits: SplitCandidates) -> Words:
        """Return a bitset over all rows, on the host, of the rows of `nodes` that go left."""

    @abstractmethod
    def partition(
        self, nodes: Indices, first_child: int, splits: SplitCandidates, decisions: Words | None
    ) -> Sums:
        """Move the rows of ``nodes[i]`` to the children ``first_child + 2 * i`` and the next.

        `decisions`, if given, stands in for the splits, whose features may be on other ranks.
        Returns the children's row counts, (nodes, 2), with or without the rows that are not in
        the sample. They only steer the work.
        """

    @abstractmethod
    def row_nodes(self, leaves: Indices) -> Array:
        """Return the node that each row is in, as (rows,) int32, given all the tree's leaves."""

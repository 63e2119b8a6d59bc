"""The tree back end: everything that touches rows, on one device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from . import ranking
from .arrays import ArrayOps
from .bins import Cuts, FeatureBins
from .dtypes import Array, Features, Flags, Floats, HostArray, Indices, Sums, Words, is_sparse
from .fused import GrownTrees, Growth, NewtonRounds
from .histograms import HistogramPlan, Histograms
from .numerics import draw, ordered_sum
from .objectives import Objective
from .predictors import PredictingBackend
from .splits import SplitCandidates, SplitEvaluator, SplitSearch
from .tables import BinnedTable, HostBins, HostTable
from .trees import Trees

#: The best splits of some nodes among some features, straight from this rank's rows.
RowSearch: TypeAlias = Callable[[Indices, FeatureBins, SplitSearch], SplitCandidates]


class Mixture(NamedTuple):
    """Result column ``i`` has the terms from ``offsets[i]`` up to ``offsets[i + 1]``."""

    offsets: Sums
    columns: Indices  #: (terms,)
    factors: Floats  #: (terms,)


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
        """Start on a plan, within the room that `reserve` made."""

    def row_search(self, evaluator: SplitEvaluator) -> RowSearch | None:
        """A way to that evaluator's splits that keeps no histogram, if the back end has one.

        Deep trees use it for nodes of few rows or few allowed features.
        """
        return None

    def grow_tree(
        self, evaluator: SplitEvaluator, growth: Growth, root: SplitSearch, keys: Words, pure: bool
    ) -> GrownTrees | None:
        """Optional: after `start_tree`, make every split that the core's grower would, on one rank.

        `keys` are the tree's: for its rows, its features, its levels' features and its root. With
        `pure`, each row's gradients are either zero or its Hessians. None declines.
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
        """Optional: `grow_tree` on views from `tree_batch`, all at once. `keys` is (trees, 4)."""
        trees = zip(views, roots, keys, strict=True)
        return [view.grow_tree(evaluator, growth, root, own, pure) for view, root, own in trees]

    def boost(
        self,
        evaluator: SplitEvaluator,
        growth: Growth,
        rounds: NewtonRounds,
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
        """A bitset over all rows, on the host, of the rows of `nodes` that go left."""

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
        """(rows,) int32: the node that each row is in, given all the leaves of the tree."""


class ColumnOrders:
    """Dense training columns, sorted once so that `approx` can cut and bin them for every tree.

    This works on any device. A back end may override it with something faster.
    """

    def __init__(self, backend: "TreeBackend", features: Features) -> None:
        self._backend, self._features = backend, features
        self.values: list[Array] = []  #: each column in ascending order, without its NaNs
        self.rows: list[Array] = []  #: the rows that those came from
        for values, rows in self._sort():
            self.values.append(values)
            self.rows.append(rows)

    def weights_before(self, weights: Array, columns: Indices) -> list[Array]:
        """Running sums from zero of int64 row weights, valid until the next call."""
        xp = self._backend.xp
        in_order = (xp.take(weights, self.rows[column]) for column in columns.tolist())
        return [xp.cumulative_sum(some, include_initial=True) for some in in_order]

    def bin_rows(self, cuts: Cuts, first_feature: int) -> BinnedRows:
        """As `TreeBackend.bin_rows`, valid until the next call."""
        return self._backend.bin_rows(self._features, cuts, first_feature)

    def _sort(self) -> Iterable[tuple[Array, Array]]:
        xp, features = self._backend.xp, self._backend.to_device(self._features)
        for column in range(features.shape[1]):
            values = xp.astype(features[:, column], xp.float64)
            rows = xp.nonzero(~xp.isnan(values))[0]
            rows = xp.take(rows, xp.argsort(xp.take(values, rows)))
            yield xp.take(values, rows), rows


class TreeBackend(PredictingBackend):
    """A device. Arrays of rows stay on it; arrays of nodes, features or lanes are NumPy's.

    Features may be on the host or the device. Other arrays of rows are C-contiguous.
    """

    #: Bytes for the pool of histograms. It changes the order of work, never the result.
    histogram_budget: int = 512 * 2**20

    def make_current(self) -> None:
        """Move the calling thread to this back end's device, if threads have a current one."""
        return

    @abstractmethod
    def split_evaluator(self) -> SplitEvaluator:
        """The evaluator to use when the user names none."""

    def sort_columns(self, features: Features, columns: Indices) -> list[Array]:
        """Each of these columns of dense features in ascending order, without its NaNs."""
        xp, features = self.xp, self.to_device(features)
        wide = (xp.astype(features[:, column], xp.float64) for column in columns.tolist())
        return [xp.sort(values[~xp.isnan(values)]) for values in wide]

    def order_columns(self, features: Features) -> ColumnOrders:
        """Sort dense training features for `approx`."""
        return ColumnOrders(self, features)

    @abstractmethod
    def bin_rows(self, features: Features, cuts: Cuts, first_feature: int) -> BinnedRows:
        """Bin the training rows. Column 0 of `features` has the global number `first_feature`."""

    def bin_table(
        self, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> BinnedTable:
        """Bin features once, for any number of fits, and keep none of their values.

        `blocks` are runs of consecutive columns that make up `shape`. Sparse data is one block.
        """
        on_host = (b if is_sparse(b) else self.to_host(self.to_device(b)) for b in blocks)
        return HostTable.of(on_host, shape, cuts, first_feature)

    def load_bins(self, bins: HostBins, cuts: Cuts, first_feature: int) -> BinnedTable | None:
        """Optional: take bins as they are. After None, `bin_table` gets a value for each bin."""
        return None

    def sample_rows(self, key: int, first_row: int, n_rows: int, limits: Words) -> Array:
        """(rows, 1) float32: how many of the limits are above ``draw(key, first_row + row)``."""
        draws = draw(np.uint64(key), first_row + np.arange(n_rows))
        return self.to_device((draws[:, None] < limits).sum(1, keepdims=True).astype(np.float32))

    def draw_features(self, keys: Words, features: Indices, places: range) -> Flags:
        """(keys, features): those at these places when ordered by ``draw(key, feature)``."""
        draws = draw(keys[:, None], features)
        ends = np.sort(draws, axis=1)[:, [places.start, places.stop - 1]]
        return np.asarray((draws >= ends[:, :1]) & (draws <= ends[:, 1:]))

    def side_by_side(self, rows: BinnedRows, most: int) -> list[tuple["TreeBackend", BinnedRows]]:
        """Up to `most` shares of the device and views of `rows`, each for a thread of its own."""
        return [(self, rows)]

    def gradients(
        self, objective: Objective, labels: Array, margins: Array, weights: Array | None
    ) -> Array:
        """Weighted value gradients, as `pack_gradients` lays them out, valid until the next call.

        A back end may put a fused kernel with equal bytes in place of an objective that it knows
        by its `built_in_name`.
        """
        return self.map_rows(partial(_gradient_lanes, self, objective), labels, margins, weights)

    def order_in_queries(self, scores: Floats, starts: Sums) -> Sums:
        """`ranking.order_in_queries`, from the host and to it."""
        return ranking.order_in_queries(scores, starts)

    def pair_gradients(
        self, lists: ranking.RankedLists, scores: HostArray, weights: HostArray | None
    ) -> HostArray:
        """`ranking.pair_gradients`, from the host and to it."""
        return ranking.pair_gradients(lists, scores, weights)

    def mix_columns(self, values: Array, mixture: Mixture) -> Array:
        """Float32 from float32: each column is the `ordered_sum` of its terms, in float64."""
        xp = self.xp
        columns, factors = self.to_device(mixture.columns), self.to_device(mixture.factors)

        def mix(some: Array) -> Array:
            terms = xp.astype(xp.take(some, columns, axis=1), xp.float64) * factors
            sums = [ordered_sum(terms[:, a:b]) for a, b in pairwise(mixture.offsets.tolist())]
            return xp.astype(xp.stack(sums, axis=1), xp.float32)

        return self.map_rows(mix, values)

    def magnitudes(self, values: Array) -> Floats:
        """The largest absolute value in each column of floats: infinity if any is not finite."""
        xp, wide = self.xp, self.xp.astype(values, self.xp.float64)
        sizes = xp.where(xp.isnan(wide), np.inf, abs(wide))
        return self.to_host(xp.max(sizes, axis=0)) if len(values) else np.zeros(values.shape[1])

    def count_small(self, gradients: Array, limits: Floats) -> Sums:
        """(2, lanes): how many magnitudes are above zero, and how many of those below the limit."""
        xp, sizes = self.xp, abs(self.xp.astype(gradients, self.xp.float64))
        flags = xp.stack((sizes > 0, (sizes > 0) & (sizes < self.to_device(limits))))
        return self.to_host(xp.sum(xp.astype(flags, xp.int64), axis=1))

    def fixed_sums(
        self, values: Array, scales: Floats, groups: Array | None = None, n_groups: int = 1
    ) -> Sums:
        """(groups, columns) sums of ``rint(float64(value) * scale)``, by each row's int32 group."""
        xp, sums = self.xp, np.zeros((n_groups, len(scales)), np.int64)
        terms = xp.astype(xp.rint(xp.astype(values, xp.float64) * self.to_device(scales)), xp.int64)
        places = np.zeros(len(values), np.int32) if groups is None else self.to_host(groups)
        np.add.at(sums, places, self.to_host(terms))
        return sums

    def add_leaves(self, margins: Array, row_nodes: Array, node_values: Array) -> None:
        """``margins += node_values[row_nodes]`` in float32. `node_values` is on the host."""
        margins += self.xp.take(self.to_device(node_values), row_nodes, axis=0)

    def write_shap_values(
        self, trees: Trees, scales: Floats, features: Features, values: Floats
    ) -> None:
        """Optional: path-dependent TreeSHAP of the sum of the trees, times each output's scale.

        `features` and `values` are on the host. `values`, (rows, features, outputs) with any
        strides, arrives as zeros. Without this method, the CPU back end stands in.
        """
        raise NotImplementedError


def pack_gradients(ops: ArrayOps, gradients: Array, hessians: Array, weights: Array) -> Array:
    """(rows, lanes) float32: the gradients and then the Hessians, weighted in float64."""
    xp = ops.xp
    # Training names the cause of a value that is not finite, once it has the magnitudes.
    with np.errstate(over="ignore", invalid="ignore"):
        if weights is not None:
            weights = xp.astype(weights, xp.float64)
            gradients, hessians = gradients * weights, hessians * weights
        return xp.astype(xp.concat((gradients, hessians), axis=1), xp.float32)


def _gradient_lanes(
    ops: ArrayOps, objective: Objective, labels: Array, margins: Array, weights: Array
) -> Array:
    xp = ops.xp
    pair = objective.gradients(ops, xp.astype(labels, xp.float64), xp.astype(margins, xp.float64))
    return pack_gradients(ops, *pair, weights)

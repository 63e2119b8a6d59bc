"""The tree back end: everything that touches rows, on one device."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from . import ranking
from .arrays import ArrayOps
from .bins import Cuts
from .dtypes import Array, Features, Flags, Floats, HostArray, Indices, Sums, Words
from .numerics import draw, ordered_sum
from .objectives import Objective
from .rows import BinnedRows
from .splits import SplitEvaluator
from .tables import BinningBackend
from .trees import Trees


class Mixture(NamedTuple):
    """Result column ``i`` has the terms from ``offsets[i]`` up to ``offsets[i + 1]``."""

    offsets: Sums
    columns: Indices  #: (terms,)
    factors: Floats  #: (terms,)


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
        """Return running sums of int64 row weights in each column's order, starting from zero.

        They are valid until the next call.
        """
        xp = self._backend.xp
        in_order = (xp.take(weights, self.rows[column]) for column in columns.tolist())
        return [xp.cumulative_sum(some, include_initial=True) for some in in_order]

    def bin_rows(self, cuts: Cuts, first_feature: int) -> BinnedRows:
        """Bin the columns by these cuts, for one tree. The result is valid until the next call."""
        table = self._backend.bin_table([self._features], self._features.shape, cuts, first_feature)
        return table.new_rows(self._backend)

    def _sort(self) -> Iterable[tuple[Array, Array]]:
        xp, features = self._backend.xp, self._backend.to_device(self._features)
        for column in range(features.shape[1]):
            values = xp.astype(features[:, column], xp.float64)
            rows = xp.nonzero(~xp.isnan(values))[0]
            rows = xp.take(rows, xp.argsort(xp.take(values, rows)))
            yield xp.take(values, rows), rows


class TreeBackend(BinningBackend):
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
        """Return the evaluator to use when the user names none."""

    def sort_columns(self, features: Features, columns: Indices) -> list[Array]:
        """Return each of these columns of dense features in ascending order, without its NaNs."""
        xp, features = self.xp, self.to_device(features)
        wide = (xp.astype(features[:, column], xp.float64) for column in columns.tolist())
        return [xp.sort(values[~xp.isnan(values)]) for values in wide]

    def order_columns(self, features: Features) -> ColumnOrders:
        """Sort dense training features for `approx`."""
        return ColumnOrders(self, features)

    def sample_rows(self, key: int, first_row: int, n_rows: int, limits: Words) -> Array:
        """Count the limits above ``draw(key, first_row + row)``, as (rows, 1) float32."""
        draws = draw(np.uint64(key), first_row + np.arange(n_rows))
        return self.to_device((draws[:, None] < limits).sum(1, keepdims=True).astype(np.float32))

    def draw_features(self, keys: Words, features: Indices, places: range) -> Flags:
        """Flag, for each key, the features at these places in the order of ``draw(key, f)``."""
        draws = draw(keys[:, None], features)
        ends = np.sort(draws, axis=1)[:, [places.start, places.stop - 1]]
        return np.asarray((draws >= ends[:, :1]) & (draws <= ends[:, 1:]))

    def side_by_side(
        self, rows: BinnedRows, most: int, n_outputs: int
    ) -> list[tuple["TreeBackend", BinnedRows]]:
        """Return up to `most` shares of the device, each with a view of `rows`, for threads.

        Each thread grows trees of `n_outputs` outputs on its share, for a forest or a blend.
        """
        return [(self, rows)]

    def gradients(
        self, objective: Objective, labels: Array, margins: Array, weights: Array | None
    ) -> Array:
        """Return the weighted lanes of `pack_gradients`, which are valid until the next call.

        A back end may put a fused kernel with equal bytes in place of an objective that it knows
        by its `built_in_name`.
        """
        return self.map_rows(partial(_gradient_lanes, self, objective), labels, margins, weights)

    def order_in_queries(self, scores: Floats, starts: Sums) -> Sums:
        """Sort each query's rows as `ranking.order_in_queries` does. All arrays are the host's."""
        return ranking.order_in_queries(scores, starts)

    def pair_gradients(
        self, lists: ranking.RankedLists, scores: HostArray, weights: HostArray | None
    ) -> HostArray:
        """Return the ranking gradients of `ranking.pair_gradients`. All arrays are the host's."""
        return ranking.pair_gradients(lists, scores, weights)

    def mix_columns(self, values: Array, mixture: Mixture) -> Array:
        """Mix float32 columns into others, each the `ordered_sum` of its terms in float64."""
        xp = self.xp
        columns, factors = self.to_device(mixture.columns), self.to_device(mixture.factors)

        def mix(some: Array) -> Array:
            terms = xp.astype(xp.take(some, columns, axis=1), xp.float64) * factors
            sums = [ordered_sum(terms[:, a:b]) for a, b in pairwise(mixture.offsets.tolist())]
            return xp.astype(xp.stack(sums, axis=1), xp.float32)

        return self.map_rows(mix, values)

    def magnitudes(self, values: Array) -> Floats:
        """Return each column's largest absolute value, or infinity if a value is not finite."""
        xp, wide = self.xp, self.xp.astype(values, self.xp.float64)
        sizes = xp.where(xp.isnan(wide), np.inf, abs(wide))
        return self.to_host(xp.max(sizes, axis=0)) if len(values) else np.zeros(values.shape[1])

    def count_small(self, gradients: Array, limits: Floats) -> Sums:
        """Count each lane's magnitudes above zero, and those also below its limit: (2, lanes)."""
        xp, sizes = self.xp, abs(self.xp.astype(gradients, self.xp.float64))
        flags = xp.stack((sizes > 0, (sizes > 0) & (sizes < self.to_device(limits))))
        return self.to_host(xp.sum(xp.astype(flags, xp.int64), axis=1))

    def fixed_sums(
        self, values: Array, scales: Floats, groups: Array | None = None, n_groups: int = 1
    ) -> Sums:
        """Sum ``rint(float64(value) * scale)`` by each row's int32 group: (groups, columns)."""
        xp, sums = self.xp, np.zeros((n_groups, len(scales)), np.int64)
        terms = xp.astype(xp.rint(xp.astype(values, xp.float64) * self.to_device(scales)), xp.int64)
        places = np.zeros(len(values), np.int32) if groups is None else self.to_host(groups)
        np.add.at(sums, places, self.to_host(terms))
        return sums

    def add_leaves(self, margins: Array, row_nodes: Array, node_values: Array) -> None:
        """Add ``node_values[row_nodes]`` to `margins` in float32. `node_values` is on the host."""
        margins += self.xp.take(self.to_device(node_values), row_nodes, axis=0)

    def write_shap_values(
        self, trees: Trees, scales: Floats, features: Features, values: Floats
    ) -> None:
        """Optional: path-dependent TreeSHAP of the sum of the trees, times each output's scale.

        `features` and `values` are on the host. `values`, (rows, features, outputs) with any
        strides, arrives as zeros. Without this method, the CPU back end stands in.
        """
        raise NotImplementedError

    def write_shap_interactions(
        self, trees: Trees, scales: Floats, features: Features, values: Floats
    ) -> None:
        """Optional: as `write_shap_values`, for `values` of (rows, features, features, outputs).

        Each of a pair's two cells has half of its Shapley interaction index. The diagonal has
        what those leave of each feature's SHAP value.
        """
        raise NotImplementedError


def pack_gradients(ops: ArrayOps, gradients: Array, hessians: Array, weights: Array) -> Array:
    """Return the gradients and then the Hessians, weighted in float64, as (rows, lanes) float32."""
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

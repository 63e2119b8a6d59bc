"""The CPU's tree back end."""

from collections.abc import Callable, Iterable
from typing import Any, Final

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import (
    VALUE,
    Array,
    BinnedRows,
    BinnedTable,
    BinningBackend,
    ColumnOrders,
    Cuts,
    Features,
    Flags,
    Floats,
    HostArray,
    HostBins,
    Indices,
    Mixture,
    Objective,
    Predictor,
    SplitEvaluator,
    Sums,
    TreeBackend,
    Trees,
    Words,
)
from hedgerow.interfaces.predictors import NumpyBackend
from hedgerow.interfaces.ranking import RankedLists

from . import ranking
from .evaluator import CpuEvaluator
from .kernels import columns, draws, elementwise
from .kernels.compiling import fixed_if_narrow
from .memory import as_if_writable, read_only_flat
from .objectives import FusedObjectives
from .orders import CpuColumnOrders, gather_columns, sorted_values
from .paging import Pages
from .periods import accumulate
from .predictor import CpuPredictor
from .rows import CpuRows
from .shap import write_shap_values
from .tables import BinStore, DenseTable, SparseTable
from .threads import Threads, blocks_of

#: Cells that a row-wise function sees at once, so that its temporaries stay in the cache.
_BLOCK_CELLS: Final = 2**15

#: By the bytes of a float.
_NO_SIGN: Final[dict[int, Array]] = {4: np.int32(2**31 - 1), 8: np.int64(2**63 - 1)}


class CpuBackend(NumpyBackend, TreeBackend):
    def __init__(self, n_threads: int) -> None:
        self.threads = Threads(n_threads)
        self._fused = FusedObjectives(self.threads)

    def exp(self, values: Array) -> Array:
        return _elementwise(elementwise.exp, values)

    def log(self, values: Array) -> Array:
        return _elementwise(elementwise.log, values)

    def map_rows(self, function: Callable[..., Array], *arrays: Array | None) -> Array:
        n_rows, n_columns = arrays[0].shape  # type: ignore[union-attr]
        if n_rows <= (block_rows := max(1, _BLOCK_CELLS // n_columns)):
            return np.ascontiguousarray(function(*arrays))
        blocks = blocks_of(n_rows, block_rows)

        def compute(rows: slice) -> HostArray:
            return np.asarray(function(*(None if a is None else a[rows] for a in arrays)))

        def fill(rows: slice) -> None:
            result[rows] = compute(rows)

        first = compute(blocks[0])
        result = np.empty((n_rows, *first.shape[1:]), first.dtype)
        result[blocks[0]] = first
        self.threads.map(fill, blocks[1:], 4 * n_rows * n_columns)
        return result

    def split_evaluator(self) -> SplitEvaluator:
        return CpuEvaluator()

    def sort_columns(self, features: Features, columns: Indices) -> list[Array]:
        table = gather_columns(np.asarray(features), columns, self.threads)
        return self.threads.map(sorted_values, list(table), 8 * table.size)

    def order_columns(self, features: Features) -> ColumnOrders:
        return CpuColumnOrders(self, features, self.threads)

    def bin_table(
        self, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> BinnedTable:
        cells, column = None, 0
        for block in blocks:
            if issparse(block):
                sparse = SparseTable.of(block, cuts, first_feature, self.threads)
                return CpuTable(sparse, shape, cuts, first_feature)
            cells = cells or DenseTable.empty(shape, cuts, first_feature)
            cells.search_values(block, column, cuts, self.threads)
            column += block.shape[1]
        cells = cells or DenseTable.empty(shape, cuts, first_feature)
        cells.fill_rows(self.threads)
        return CpuTable(cells, shape, cuts, first_feature)

    def load_bins(self, bins: HostBins, cuts: Cuts, first_feature: int) -> BinnedTable:
        given = bins.entries or (bins.by_row, bins.by_column)
        arrays = [as_if_writable(array) for array in given if array is not None]
        n_bytes = sum(array.nbytes for array in (arrays if bins.entries else arrays[:1]))
        pages = Pages.of(bins, n_bytes)
        store: BinStore
        if bins.entries:
            own = range(first_feature, first_feature + bins.shape[1])
            store = SparseTable(arrays, cuts, own, pages)
        else:
            store = DenseTable(arrays[0], arrays[1], first_feature, pages)
        return CpuTable(store, bins.shape, cuts, first_feature)

    def sample_rows(self, key: int, first_row: int, n_rows: int, limits: Words) -> Array:
        sample = np.empty(n_rows, VALUE)
        self.threads.over_rows(
            lambda rows: draws.sample_rows(
                np.uint64(key), first_row + rows.start, limits, sample[rows]
            ),
            (n_rows, 2 * len(limits)),
        )
        return sample[:, None]

    def draw_features(self, keys: Words, features: Indices, places: range) -> Flags:
        flags, count = np.zeros((len(keys), len(features)), bool), len(features)
        memory = np.empty((2, count), np.uint64), np.empty(count + 1, features.dtype)
        draws.draw_features(keys, features, places.start, places.stop, *memory, flags)
        return flags

    def side_by_side(
        self, rows: BinnedRows, most: int, n_outputs: int
    ) -> list[tuple[TreeBackend, BinnedRows]]:
        count = min(most, self.threads.count)
        if count < 2 or not isinstance(rows, CpuRows):
            return [(self, rows)]
        shares = [CpuBackend(self.threads.count // count) for _ in range(count)]
        return [(share, rows.for_threads(share.threads)) for share in shares]

    def gradients(
        self, objective: Objective, labels: Array, margins: Array, weights: Array | None
    ) -> Array:
        lanes = self._fused.gradients(objective, labels, margins, weights)
        return super().gradients(objective, labels, margins, weights) if lanes is None else lanes

    def order_in_queries(self, scores: Floats, starts: Sums) -> Sums:
        return ranking.order_in_queries(self.threads, scores, starts)

    def pair_gradients(
        self, lists: RankedLists, scores: HostArray, weights: HostArray | None
    ) -> HostArray:
        return ranking.pair_gradients(self.threads, lists, scores, weights)

    def mix_columns(self, values: Array, mixture: Mixture) -> Array:
        mixed = np.empty((len(values), len(mixture.offsets) - 1), VALUE)
        self.threads.over_rows(
            lambda rows: columns.mix(values[rows], *mixture, np.empty((8, 64)), mixed[rows]),
            values.shape,
        )
        return mixed

    def magnitudes(self, values: Array) -> Floats:
        no_sign = _NO_SIGN[values.itemsize]
        bits = read_only_flat(values).view(no_sign.dtype)

        def scan(cells: slice, results: HostArray) -> None:
            columns.largest_bits(bits[cells], values.shape[1], no_sign, results)

        largest = accumulate(self.threads, values.shape, scan, 1, no_sign.dtype, np.maximum)
        # This turns NaN into infinity.
        return np.asarray(np.fmin(largest[0].view(values.dtype), np.inf, dtype=np.float64))

    def count_small(self, gradients: Array, limits: Floats) -> Sums:
        flat = gradients.reshape(-1)

        def count(cells: slice, results: HostArray) -> None:
            period = np.empty(results.shape[1], flat.dtype)
            columns.count_small(flat[cells], limits, period, results)

        return accumulate(self.threads, gradients.shape, count, 2, np.uint32).astype(np.int64)

    def fixed_sums(
        self, values: Array, scales: Floats, groups: Array | None = None, n_groups: int = 1
    ) -> Sums:
        if groups is None:
            flat = read_only_flat(values)

            def add(cells: slice, results: Sums) -> None:
                columns.fixed_sums(flat[cells], scales, False, np.empty(results.shape[1]), results)

            return accumulate(self.threads, values.shape, add)

        def sum_rows(rows: slice) -> Sums:
            sums, fixed = np.zeros(n_groups * len(scales), np.int64), fixed_if_narrow(len(scales))
            columns.grouped_sums(read_only_flat(values[rows]), scales, groups[rows], fixed, sums)
            return sums

        first, *others = self.threads.over_rows(sum_rows, (len(values), 2 * len(scales)))
        return sum(others, first).reshape(n_groups, -1)

    def add_leaves(self, margins: Array, row_nodes: Array, node_values: Array) -> None:
        n_outputs, values = margins.shape[1], node_values.reshape(-1)
        self.threads.over_rows(
            lambda rows: columns.add_leaves(
                margins[rows].reshape(-1),
                row_nodes[rows],
                values,
                n_outputs,
                fixed_if_narrow(n_outputs),
            ),
            (len(margins), n_outputs + 1),
        )

    def predictor(self, trees: Trees) -> Predictor:
        return CpuPredictor(trees, self.threads)

    def write_shap_values(
        self, trees: Trees, scales: Floats, features: Features, values: Floats
    ) -> None:
        write_shap_values(self.threads, trees, scales, features, values)

    write_shap_interactions = write_shap_values


class CpuTable(BinnedTable):
    def __init__(self, store: BinStore, shape: tuple[int, int], cuts: Cuts, first: int) -> None:
        super().__init__(shape, cuts, first)
        self._store = store

    def bins(self, rows: Sums | slice) -> Any:
        return self._store.bins(rows)

    def new_rows(self, backend: BinningBackend) -> BinnedRows:
        if not isinstance(backend, CpuBackend):
            return super().new_rows(backend)
        place = self.shape[0], self.cuts.bins, self.first_feature
        return CpuRows(self._store, *place, backend.threads)


def _elementwise(kernel: Callable[..., None], values: Floats) -> Floats:
    result = np.empty(values.shape)
    kernel(as_if_writable(values.ravel()), result.ravel())
    return result

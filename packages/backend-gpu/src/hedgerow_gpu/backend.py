"""The tree back end."""

import weakref
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import (
    SUM,
    VALUE,
    Array,
    ArrayOps,
    BinnedRows,
    BinnedTable,
    BinningBackend,
    Cuts,
    Execution,
    Features,
    Floats,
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

from .arrays import GpuOps
from .binning import Bins, bin_blocks, upload_bins
from .device import open_device
from .evaluator import GpuEvaluator
from .gradients import fused_gradients
from .predictor import GpuPredictor
from .rows import GpuRows
from .sorting import sort_columns
from .sources import SWEEP_THREADS
from .tables import Table, dense_rows, download_rows, load_dense, load_table
from .tuning import Tuning


class GpuBackend(GpuOps, TreeBackend):
    tuning = Tuning()

    def __init__(self, execution: Execution) -> None:
        super().__init__(open_device(execution.local_rank), execution.n_threads)
        self.histogram_budget = self.device.memory_bytes // 8
        self._loaded_sparse: dict[int, Table] = {}
        self._loaded_bins = weakref.WeakKeyDictionary[HostBins, GpuTable]()

    @property
    def is_current(self) -> bool:
        """Whether the calling thread is still on this back end's GPU."""
        return bool(self.device.cupy.cuda.runtime.getDevice() == self.device.index)

    def make_current(self) -> None:
        self.device.call(self.device.cupy.cuda.runtime.setDevice, self.device.index)

    def split_evaluator(self) -> SplitEvaluator:
        return GpuEvaluator(self.tuning)

    def side_by_side(
        self, rows: BinnedRows, most: int, n_outputs: int
    ) -> list[tuple[TreeBackend, BinnedRows]]:
        # Other threads would not be on a stream that the user has chosen.
        if not isinstance(rows, GpuRows) or self.device.cupy.cuda.get_current_stream().ptr:
            return [(self, rows)]
        return [(self, own) for own in rows.for_threads(min(most, self._n_threads), n_outputs + 1)]

    def load_features(self, features: Features) -> Features:
        if not issparse(features):
            return load_dense(self, features)
        # The core reads a sparse matrix on the host, so its copy here lives as long as it does.
        self._loaded_sparse[id(features)] = load_table(self, features)
        weakref.finalize(features, self._loaded_sparse.pop, id(features), None)
        return features

    def sort_columns(self, features: Features, columns: Indices) -> list[Array]:
        return sort_columns(self.device, load_dense(self, features), columns)

    def bin_table(
        self, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> BinnedTable:
        bins = bin_blocks(self.device, map(self._table_of, blocks), shape, cuts, first_feature)
        return GpuTable(self, bins, cuts)

    def load_bins(self, bins: HostBins, cuts: Cuts, first_feature: int) -> BinnedTable:
        # Each member of a blend asks for the same bins, and then the model's profile does.
        if bins not in self._loaded_bins:
            loaded = upload_bins(self.device, bins, cuts, first_feature)
            self._loaded_bins[bins] = GpuTable(self, loaded, cuts)
        return self._loaded_bins[bins]

    def sample_rows(self, key: int, first_row: int, n_rows: int, limits: Words) -> Array:
        sample = self.device.empty((n_rows, 1), VALUE)
        kernel = self.device.kernel("elementwise", "sample_rows")
        kernel.stride(n_rows, key, first_row, n_rows, self.device.put(limits), len(limits), sample)
        return sample

    def gradients(
        self, objective: Objective, labels: Array, margins: Array, weights: Array | None
    ) -> Array:
        lanes = fused_gradients(self.device, objective, labels, margins, weights)
        return super().gradients(objective, labels, margins, weights) if lanes is None else lanes

    def mix_columns(self, values: Array, mixture: Mixture) -> Array:
        mixed = self.device.empty((len(values), len(mixture.offsets) - 1), VALUE)
        self.device.kernel("mixing", "mix_columns").sweep(
            mixed.shape,
            values,
            *values.shape,
            *self.device.put_together(*mixture),
            mixed.shape[1],
            mixed,
        )
        return mixed

    def magnitudes(self, values: Array) -> Floats:
        largest = self.device.zeros(values.shape[1], np.float64)
        self._reduce("magnitudes", values, largest)
        found = self.to_host(largest)
        return np.where(np.isnan(found), np.inf, found)

    def count_small(self, gradients: Array, limits: Floats) -> Sums:
        counts = self.device.zeros((2, len(limits)), SUM)
        self._reduce("count_small", gradients, self.device.put(limits), counts)
        return self.to_host(counts)

    def fixed_sums(
        self, values: Array, scales: Floats, groups: Array | None = None, n_groups: int = 1
    ) -> Sums:
        sums, factors = self.device.zeros((n_groups, len(scales)), SUM), self.device.put(scales)
        if groups is None:
            self._reduce("fixed_sums", values, factors, sums)
        else:
            group_bytes = 8 * min(len(scales), SWEEP_THREADS)
            n_shared = min(n_groups, self.tuning.leaf_bytes // group_bytes)
            arguments = values, factors, groups, n_shared, sums
            self._reduce("fixed_sums_by_group", *arguments, shared_bytes=n_shared * group_bytes)
        return self.to_host(sums)

    def add_leaves(self, margins: Array, row_nodes: Array, node_values: Array) -> None:
        self.device.kernel("margins", "add_leaves").sweep(
            margins.shape, margins, *margins.shape, row_nodes, self.to_device(node_values)
        )

    def predictor(self, trees: Trees) -> Predictor:
        return GpuPredictor(self, trees, self._table_of)

    def _table_of(self, features: Features) -> Table:
        return self._loaded_sparse.get(id(features)) or load_table(self, features)

    def _reduce(self, kernel: str, values: Array, *rest: Any, shared_bytes: int = 0) -> None:
        self.device.kernel("columns", kernel, Real=values.dtype).sweep(
            values.shape, values, *values.shape, *rest, shared_bytes=shared_bytes
        )


class GpuTable(BinnedTable):
    def __init__(self, gpu: GpuBackend, bins: Bins, cuts: Cuts) -> None:
        super().__init__(bins.table.shape, cuts, bins.first_feature)
        self._device = gpu.device
        self._bins = bins.with_column_copy(gpu.device, gpu.tuning.column_copy_share)

    def bins(self, rows: Sums | slice) -> Any:
        return download_rows(self._device, self._bins.table, rows)

    def bins_in_place(self, ops: ArrayOps, rows: Sums | slice) -> Any:
        if self._bins.table.is_sparse or not self._is_on(ops):
            return self.bins(rows)
        return dense_rows(self._device, self._bins.table, rows)

    def new_rows(self, backend: BinningBackend) -> BinnedRows:
        if self._is_on(backend):
            gpu = cast(GpuBackend, backend)
            return GpuRows(gpu, self._device, gpu.tuning, self._bins, self.cuts)
        return super().new_rows(backend)

    def _is_on(self, ops: ArrayOps) -> bool:
        return isinstance(ops, GpuOps) and ops.device is self._device

"""A batch of histograms in the device's pool."""

from itertools import pairwise
from typing import Final

import numpy as np

from hedgerow.interfaces import Array, HistogramPlan, Histograms, Sums

from .device import Device, ceil_div
from .nodes import PARENT_SLOT, SIBLING_SLOT, SLOT, SOURCE, SUBTRACTED
from .partition import EarlyPartition
from .spans import Spans
from .transfers import download

_THREADS: Final = 256
_SUMS_IN_BLOCK: Final = 8 * _THREADS


class GpuHistograms(Histograms):
    """Histograms in a device pool, (slots, slot size). Each, (bins, lanes), starts its slot."""

    def __init__(
        self,
        device: Device,
        pool: Array,
        n_lanes: int,
        plan: HistogramPlan,
        early: EarlyPartition | None,
    ) -> None:
        self.device, self.pool, self.bins, self.early = device, pool, plan.bins, early
        self._n_lanes, self._plan = n_lanes, plan

    def clear(self, spans: Spans) -> None:
        """Zero the built nodes' slots, which are the tags of `spans`, for a builder to fill."""
        size = self.bins.n_bins * self._n_lanes
        blocks = ceil_div(size, _SUMS_IN_BLOCK)
        self.device.kernel("pool", "clear_slots").launch(
            spans.count * blocks, _THREADS, self.pool, self.pool.shape[1], size, blocks, spans.table
        )

    def built_parts(self, bounds: Sums) -> list[Array]:
        slots = self.device.put(self._plan.built_slots)
        return [self._copy(slots, *ends) for ends in pairwise(self.bins.offsets[bounds].tolist())]

    def adopt(self, owned: slice, sums: Array) -> None:
        self.bins = self.bins.take(owned)
        self._store(self.device.put(self._plan.built_slots), sums)

    def place(self, nodes: Sums) -> None:
        """Tell a table of the plan's nodes where they are, so that their search completes them."""
        plan = self._plan
        nodes[:, SLOT], siblings = plan.slots, nodes[len(plan.built) :]
        siblings[:, SOURCE], siblings[:, PARENT_SLOT] = SUBTRACTED, plan.parent_slots
        siblings[:, SIBLING_SLOT] = plan.built_slots[: len(siblings)]

    def to_array(self) -> Sums:
        plan, slots = self._plan, self.device.put(self._plan.slots)
        sums = self._copy(slots, 0, self.bins.n_bins)
        if n_pairs := len(plan.parent_slots):
            siblings = sums[len(plan.built) :]
            self.device.call(siblings.__isub__, sums[:n_pairs])
            self._store(slots[len(plan.built) :], siblings)
        return download(self.device, sums)

    def _copy(self, slots: Array, first_bin: int, stop_bin: int) -> Array:
        shape = slots.size, stop_bin - first_bin, self._n_lanes
        if first_bin == stop_bin:
            return self.device.empty(shape, np.int64)
        sums = self.pool[:, first_bin * self._n_lanes : stop_bin * self._n_lanes]
        return self.device.call(self.device.cupy.take, sums, slots, axis=0).reshape(shape)

    def _store(self, slots: Array, sums: Array) -> None:
        if size := self.bins.n_bins * self._n_lanes:
            self.device.call(self.pool.__setitem__, (slots, slice(size)), sums.reshape(-1, size))

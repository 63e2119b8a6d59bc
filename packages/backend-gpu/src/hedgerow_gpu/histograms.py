"""A batch of histograms in the device's pool."""

from itertools import pairwise
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import INDEX, Array, HistogramPlan, Histograms, Indices, Sums

from .device import Device, ceil_div
from .spans import Spans
from .transfers import download

_THREADS: Final = 256
_SUMS_IN_BLOCK: Final = 8 * _THREADS


class GpuHistograms(Histograms):
    """Histograms in a device pool, (slots, slot size). Each, (bins, lanes), starts its slot."""

    def __init__(
        self, device: Device, pool: Array, n_lanes: int, plan: HistogramPlan, spans: Spans
    ) -> None:
        """Clears the built nodes' slots, which are the tags of `spans`, for a builder to fill."""
        self.device, self.pool, self.bins = device, pool, plan.bins
        self._n_lanes, self._plan, self._spans = n_lanes, plan, spans
        self._on_slots("clear_slots", spans.count)

    def built_parts(self, bounds: Sums) -> list[Array]:
        slots = self.device.put(self._plan.built_slots)
        parts = [self._copy(slots, *ends) for ends in pairwise(self.bins.offsets[bounds].tolist())]
        # A collective that takes device buffers reads them outside the order of this stream.
        self.device.synchronize()
        return parts

    def adopt(self, owned: slice, sums: Array) -> None:
        self.bins = self.bins.take(owned)
        if size := self.bins.n_bins * self._n_lanes:
            place = self.device.put(self._plan.built_slots), slice(size)
            self.device.call(self.pool.__setitem__, place, sums.reshape(-1, size))

    def complete(self) -> Indices:
        """Derive the siblings' histograms by subtraction, and return the slots of the batch."""
        if count := len(self._plan.parent_slots):
            self._on_slots("subtract_slots", count, self.device.put(self._plan.parent_slots, INDEX))
        return self._plan.slots

    def to_array(self) -> Sums:
        slots = self.device.put(self.complete())
        return download(self.device, self._copy(slots, 0, self.bins.n_bins))

    def _copy(self, slots: Array, first_bin: int, stop_bin: int) -> Array:
        shape = slots.size, stop_bin - first_bin, self._n_lanes
        if first_bin == stop_bin:
            return self.device.empty(shape, np.int64)
        sums = self.pool[:, first_bin * self._n_lanes : stop_bin * self._n_lanes]
        return self.device.call(self.device.cupy.take, sums, slots, axis=0).reshape(shape)

    def _on_slots(self, kernel: str, n_slots: int, *arguments: Any) -> None:
        size = self.bins.n_bins * self._n_lanes
        blocks = ceil_div(size, _SUMS_IN_BLOCK)
        self.device.kernel("pool", kernel).launch(
            n_slots * blocks,
            _THREADS,
            *(self.pool, self.pool.shape[1], size, blocks, self._spans.table, *arguments),
        )

"""The split search on the device, for this back end's histograms or any other's."""

from typing import Any

import numpy as np

from hedgerow.interfaces import (
    Array,
    FeatureBins,
    Histograms,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
)

from .device import Device, open_device
from .histograms import GpuHistograms
from .nodes import BUILT, SLOT, nodes_to_search, splits_of
from .partition import EarlyPartition
from .searches import Criteria, RowSource, Searcher, pack_rules
from .transfers import download, upload
from .tuning import Tuning


class GpuEvaluator(SplitEvaluator):
    changes_model = False

    def __init__(self, tuning: Tuning | None = None) -> None:
        self._tuning = tuning or Tuning()
        self._last: Searcher | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        nodes, early = nodes_to_search(search, BUILT), None
        if isinstance(histograms, GpuHistograms):
            device, pool, early = histograms.device, histograms.pool, histograms.early
            histograms.place(nodes)
        else:
            device, sums = open_device(), histograms.to_array()
            pool = upload(device, sums.reshape(len(sums), sums.shape[1] * sums.shape[2]), 1)
            nodes[:, SLOT] = np.arange(len(sums))
        return self.best_splits(device, histograms.bins, search, nodes, pool, None, early)

    def best_splits(
        self,
        device: Device,
        bins: FeatureBins,
        search: SplitSearch,
        nodes: Sums,
        pool: Array | None,
        rows: RowSource | None,
        early: EarlyPartition | None,
    ) -> SplitCandidates:
        """Search a table of nodes, with one upload and one download."""
        if len(bins) == 0 or len(nodes) == 0:
            return search.no_splits()
        allowed = None if search.allowed is None else search.allowed[:, bins.features]
        table, spans, *criteria = device.put_together(
            nodes, early.spans if early else None, pack_rules(search), allowed, search.bounds
        )
        self.searcher(device, bins, search).search(table, Criteria(*criteria), pool, rows)
        n_lanes = len(search.units)
        if early:
            early.launch(table, spans, n_lanes)
        nodes = download(device, table)
        if early:
            early.remember(nodes, n_lanes)
        return splits_of(nodes, n_lanes)

    def searcher(self, device: Device, bins: FeatureBins, search: SplitSearch) -> Searcher:
        ready = self._last
        if ready is None or not ready.serves(device, bins, search):
            ready = self._last = Searcher(device, self._tuning, bins, search)
        return ready

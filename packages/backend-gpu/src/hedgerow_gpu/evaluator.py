"""The split search on the device, for this back end's histograms or any other's."""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    SUM,
    Array,
    FeatureBins,
    Flags,
    Floats,
    Histograms,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
)

from .device import WARP, Device, ceil_div, open_device
from .histograms import GpuHistograms
from .transfers import download, upload
from .tuning import Tuning

#: The `Kind` of `scores.cuh`.
_NUMERIC, _ONE_HOT, _ORDERED = range(3)

#: The words of a `Finding` of `splits.cu`, before its lanes.
_FINDING_WORDS: Final = 5

_MAX_THREADS: Final = 256


class GpuEvaluator(SplitEvaluator):
    changes_model = False
    softens_rules = True

    def __init__(self, tuning: Tuning | None = None) -> None:
        self._tuning = tuning or Tuning()
        self._last: _Search | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        if isinstance(histograms, GpuHistograms):
            device, pool, slots = histograms.device, histograms.pool, histograms.complete()
        else:
            device, sums = open_device(), histograms.to_array()
            pool = upload(device, sums.reshape(len(sums), sums.shape[1] * sums.shape[2]), 1)
            slots = np.arange(len(sums), dtype=INDEX)
        bins = histograms.bins
        best = search.no_splits()
        if len(bins) == 0:
            return best

        ready = self._last
        if ready is None or not ready.serves(device, bins, search):
            ready = self._last = _Search(device, bins, search)
        nodes = np.column_stack((slots, search.totals)).astype(SUM)
        step = max(1, self._tuning.search_bytes // ready.bytes_for_node)
        for start in range(0, len(nodes), step):
            some = slice(start, start + step)
            allowed = None if search.allowed is None else search.allowed[some][:, bins.features]
            bounds = None if search.bounds is None else search.bounds[some]
            best.records[some] = ready.run(
                pool, nodes[some], allowed, bounds, best.records.shape[1]
            )
        return best


class _Search:
    """The features and rules of one tree, on the device."""

    def __init__(self, device: Device, bins: FeatureBins, search: SplitSearch) -> None:
        self._device, self._bins, self._made_for = device, bins, search
        self._n_lanes = len(search.units)
        self._rules = device.put(_pack_rules(search))
        signs = search.rules.monotone
        self._signs = None if signs is None else device.put(signs[bins.features], INDEX)

        n_values = bins.sizes - bins.has_missing
        ordered = bins.categorical & (n_values > search.rules.max_cat_to_onehot)
        kinds = np.where(ordered, _ORDERED, np.where(bins.categorical, _ONE_HOT, _NUMERIC))
        places = (n_values + 1) * ordered
        table = bins.features, kinds, bins.offsets[:-1], n_values, places.cumsum() - places
        self._features = device.put(np.column_stack(table), SUM)
        self._ordered = device.put(np.flatnonzero(ordered), INDEX) if ordered.any() else None
        self._n_places = int(places.sum())

        # A thread to a bin, or a warp to a lane, whichever asks for more.
        warps = max(ceil_div(bins.n_bins, WARP * len(bins)), self._n_lanes)
        self._threads = min(WARP * warps, _MAX_THREADS)
        self._finding_size = _FINDING_WORDS + 2 * self._n_lanes
        self._place_size = search.rules.n_outputs + 2
        self.bytes_for_node: int = 8 * (
            bins.n_bins * self._n_lanes
            + len(bins) * self._finding_size
            + self._n_places * (self._place_size + 1)
        )

    def serves(self, device: Device, bins: FeatureBins, search: SplitSearch) -> bool:
        same_rules = search.rules is self._made_for.rules and search.units is self._made_for.units
        return same_rules and bins is self._bins and device is self._device

    def run(
        self,
        pool: Array,
        nodes: Sums,
        allowed: Flags | None,
        bounds: Floats | None,
        record_size: int,
    ) -> Sums:
        """The best splits' records for `nodes`, (nodes, 1 + lanes): a slot, then the totals."""
        device, n_nodes, n_features = self._device, len(nodes), len(self._bins)
        batch = (
            *(self._rules, pool, pool.shape[1], device.put(nodes, SUM)),
            *(self._features, n_features, None if allowed is None else device.put(allowed)),
        )
        orders = self._order_categories(batch, n_nodes), self._n_places
        prefixes = device.empty((n_nodes, self._bins.n_bins, self._n_lanes), SUM)
        findings = device.empty((n_nodes, n_features, self._finding_size), SUM)
        device.kernel("splits", "search_features").launch(
            n_nodes * n_features,
            self._threads,
            *(*batch, *orders, self._bins.n_bins, prefixes, findings),
            *(None if bounds is None else device.put(bounds), self._signs),
        )
        records = device.zeros((n_nodes, record_size), SUM)
        device.kernel("splits", "choose_splits").launch(
            n_nodes,
            self._threads,
            *(self._rules, self._features, n_features, *orders, findings, record_size, records),
        )
        return download(device, records)

    def _order_categories(self, batch: tuple[Any, ...], n_nodes: int) -> Array | None:
        if self._ordered is None:
            return None
        device, n_ordered = self._device, self._ordered.size
        scratch = device.empty((n_nodes, self._n_places, self._place_size), np.float64)
        orders = device.empty((n_nodes, 2, self._n_places), INDEX)
        device.kernel("categories", "order_categories").launch(
            n_nodes * n_ordered,
            min(WARP * ceil_div(self._n_places, WARP * n_ordered), _MAX_THREADS),
            *(*batch, self._ordered, n_ordered, self._n_places, scratch, orders),
        )
        return orders


def _pack_rules(search: SplitSearch) -> Sums:
    """The `Rules` of `scores.cuh`, with the arrays that follow it."""
    rules = search.rules
    whole = len(search.units), rules.n_outputs, rules.max_cat_threshold, rules.min_child_rows
    limits = rules.reg_lambda, rules.min_gain, rules.min_child_weight
    smoothing = rules.cat_smooth, rules.min_cat_weight, search.category_cost, rules.full_caution
    reals = np.concatenate((limits, smoothing, search.units, rules.reg_alpha))
    return np.concatenate((np.array(whole, SUM), reals.view(SUM)))

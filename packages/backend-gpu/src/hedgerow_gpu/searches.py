"""Launching the split search on a table of nodes."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import INDEX, SUM, Array, FeatureBins, SplitSearch, Sums

from .binning import Bins
from .builders import SplitGradients
from .device import WARP, Device, ceil_div
from .nodes import TOTALS
from .sources import SEARCH_THREADS
from .tuning import Tuning

#: The `Kind` of `scores.cuh`.
_NUMERIC, _ONE_HOT, _ORDERED = range(3)

#: Blocks for each multiprocessor, which take the groups of features in turn.
_BLOCKS: Final = 64

#: A node gets another warp for each this many rows.
_WARP_ROWS: Final = 8 * WARP

#: In place of a `RowSource`'s arguments.
_NO_ROWS: Final = (None, 0, 0, None, None, None, 0, None, 0, 0, False, None)


class Criteria(NamedTuple):
    """What `search_nodes` holds a split to, on the device."""

    rules: Array  #: `pack_rules` for each tree
    allowed: Array | None  #: (nodes, features)
    bounds: Array | None  #: (nodes, 2, outputs)
    by_tree: bool = False  #: whether those two have a row for each tree instead
    attempts: Array | None = None  #: `Growth.node_features`, if the device is to draw features
    most_groups: int | None = None  #: the features of the first attempt
    random_thresholds: bool = False


@dataclass(frozen=True)
class RowSource:
    """The rows of the nodes that have no histogram."""

    bins: Bins
    gradients: SplitGradients
    order: Array
    usual_rows: int  #: in such a node


class Searcher:
    """The features of a histogram on the device. It is prepared once, and serves many trees."""

    def __init__(
        self, device: Device, tuning: Tuning, bins: FeatureBins, search: SplitSearch
    ) -> None:
        self._device, self._tuning, self._bins = device, tuning, bins
        self._made_for, self._monotone = _shape_of(search), search.rules.monotone
        self._n_lanes, rules = len(search.units), search.rules

        n_values = bins.sizes - bins.has_missing
        ordered = bins.categorical & (n_values > rules.max_cat_to_onehot)
        kinds = np.where(ordered, _ORDERED, np.where(bins.categorical, _ONE_HOT, _NUMERIC))
        self._is_plain = rules.monotone is None and not ordered.any()
        self._has_one_output = bool(rules.n_outputs == 1)
        features = np.column_stack((bins.features, kinds, bins.offsets[:-1], bins.sizes, n_values))
        widest = int(n_values.max()), int(n_values[ordered].max(initial=0))
        for_all, for_rows = _part_sizes(*widest, self._n_lanes, rules.n_outputs)
        self._pool_words, self._row_words = sum(for_all), sum(for_all + for_rows)
        self._features, self._parts, self._signs = device.put_together(
            features.astype(SUM),
            np.cumsum([0, *for_all, *for_rows[:-1]], dtype=SUM),
            None if rules.monotone is None else rules.monotone[bins.features].astype(INDEX),
        )
        # A thread to a bin, or a warp to a lane, whichever asks for more.
        self._pool_warps = max(ceil_div(bins.n_bins, WARP * len(bins)), self._n_lanes)

    def serves(self, device: Device, bins: FeatureBins, search: SplitSearch) -> bool:
        same_rules = search.rules.monotone is self._monotone and _shape_of(search) == self._made_for
        return same_rules and bins is self._bins and device is self._device

    def search(
        self, nodes: Array, criteria: Criteria, pool: Array | None, rows: RowSource | None
    ) -> None:
        """Write each open node's best split to its record. `pool` or `rows` has its sums."""
        device, size = self._device, nodes.shape[-1]
        n_nodes, record_size = nodes.size // size, size - TOTALS - self._n_lanes
        wanted = ceil_div(self._tuning.search_groups * device.n_multiprocessors, n_nodes)
        n_groups = min(wanted, criteria.most_groups or len(self._bins))
        candidates = device.empty((n_nodes, n_groups, record_size + 1), SUM)
        batch = nodes, n_nodes, size, n_groups, candidates, record_size
        n_attempts = 0 if criteria.attempts is None else criteria.attempts.size
        shared = (
            *batch,
            criteria.rules,
            self._features,
            len(self._bins),
            self._signs,
            criteria.allowed,
            criteria.bounds,
            criteria.by_tree,
            criteria.attempts,
            n_attempts,
            criteria.random_thresholds,
            self._parts,
        )

        is_plain = self._is_plain and criteria.bounds is None and not criteria.random_thresholds
        switches = {"PLAIN": is_plain, "ONE_OUTPUT": self._has_one_output}

        def launch(variant: dict[str, Any], warps: int, words: int, *source: Any) -> None:
            blocks, scratch = min(n_nodes * n_groups, _BLOCKS * device.n_multiprocessors), None
            if 8 * words > self._tuning.search_shared_bytes:
                blocks = min(blocks, max(1, self._tuning.search_bytes // (8 * words)))
                scratch = device.empty((blocks, words), SUM)
            device.kernel("splits", "search_nodes", **variant, **switches).launch(
                blocks,
                min(WARP * warps, SEARCH_THREADS),
                *shared,
                scratch,
                words,
                *source,
                shared_bytes=8 * words if scratch is None else 0,
            )

        if pool is not None:
            # Histograms need no type of bin, so any will do.
            variant = {"Cell": np.dtype(np.uint8), "FROM_ROWS": False}
            launch(variant, self._pool_warps, self._pool_words, pool, pool.shape[1], *_NO_ROWS)
        if rows is not None:
            variant = {"Cell": rows.bins.table.cells.dtype, "FROM_ROWS": True}
            sums = None, 0, *rows.bins.arguments, *rows.gradients.arguments, rows.order
            launch(variant, 1 + rows.usual_rows // _WARP_ROWS, self._row_words, *sums)
        device.kernel("choosing", "choose_splits").by_warps(n_nodes, *batch, self._n_lanes)


def pack_rules(search: SplitSearch) -> Sums:
    """Return the `Rules` of `scores.cuh`, with the arrays that follow it."""
    rules = search.rules
    whole = len(search.units), rules.n_outputs, rules.max_cat_threshold, rules.min_child_rows
    limits = rules.reg_lambda, rules.min_gain, rules.min_child_weight
    smoothing = rules.cat_smooth, rules.min_cat_weight, search.category_cost, rules.full_caution
    reals = np.concatenate((limits, smoothing, search.units, rules.reg_alpha))
    return np.concatenate((np.array(whole, SUM), reals.view(SUM)))


def _shape_of(search: SplitSearch) -> tuple[int, int, int]:
    return len(search.units), search.rules.n_outputs, search.rules.max_cat_to_onehot


def _part_sizes(
    n_values: int, n_categories: int, n_lanes: int, n_outputs: int
) -> tuple[list[int], list[int]]:
    """Return the words in the `Parts` of `scan.cuh`: for any search, and for one of rows.

    The counts are of the widest feature, and of the widest whose categories are ordered.
    """
    sums, marks = n_values * n_lanes, ceil_div(n_values, 64)
    ordering = (n_categories + 1) * (n_outputs + 2) if n_categories else 0
    return (
        [n_lanes, sums, 2 * n_lanes, 1, ordering, n_categories],
        [sums, ceil_div(n_values, 2), marks, marks],
    )

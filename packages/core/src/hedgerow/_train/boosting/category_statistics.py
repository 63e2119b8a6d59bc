"""``cat_statistics``: numeric columns that tell how each category's labels lie, and its rows.

Trees grow on a table with these columns added. A training row's statistics leave out its own fold,
or a tree would find the row's label in them. A later row gets those of all the folds. They depend
on its category alone, so a split on one is stored as the set of categories that it sends left.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

import numpy as np
from scipy import sparse

from hedgerow._dataset.blocks import category_codes, numbered_blocks
from hedgerow._dataset.rows import Rows, sum_bits
from hedgerow._dataset.splitting import Splitter
from hedgerow._dataset.subsets import mapped_source
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import BoostingConfig
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    INDEX,
    LEAF,
    Array,
    BinnedTable,
    Cuts,
    FeatureBins,
    Features,
    Flags,
    Floats,
    HostArray,
    Sums,
    Trees,
    Words,
)
from hedgerow.interfaces.formulas import exponent_of, fixed_scale, newton_step

_FOLDS: Final = 10
_ALL: Final = slice(None)

#: A category's step is drawn towards the table's as if it had this many more ordinary rows.
_PRIOR_ROWS: Final = 2.0

#: Coarse bins hide the small differences by which a tree could tell a category's folds apart.
_STEP_BINS: Final = 32

#: A few splits on sets say all that there is to say of a shorter column.
_LEAST_LEVELS: Final = 8

#: Each split stores a bit for every category, so a longer column would swell the model.
_MOST_LEVELS: Final = 2**14

#: With more outputs than this, a column gets only its counts.
_MOST_OUTPUTS: Final = 16


def takes_statistics(bins: FeatureBins) -> Flags:
    return (bins.levels >= _LEAST_LEVELS) & (bins.levels <= _MOST_LEVELS)


class CategoryStatistics:
    """The widened table, in which each column is followed by its statistics."""

    def __init__(
        self, layout: Layout, table: BinnedTable, rows: Rows, gradients: Array, seed: int
    ) -> None:
        """Widen `table` by statistics of `gradients`, the weighted lanes before the first tree."""
        chosen = takes_statistics(table.cuts.bins)
        key = tree_keys(seed, 0)[Purpose.STATISTICS]
        sums = _FoldSums(rows, gradients, Splitter.of(rows, table).folds(key, _FOLDS).numbers)
        by_row, by_level = {}, {}
        for feature, codes in category_codes(table, chosen):
            cells, bins = sums.binned(codes, int(table.cuts.bins.levels[feature]) + 1)
            by_row[feature], by_level[feature] = bins.reshape(-1, bins.shape[2])[cells], bins[-1]
        for part in layout.column_ranks.allgather_objects(by_level):
            by_level = by_level | part

        widths = 1 + chosen * next(iter(by_level.values())).shape[1]
        #: For each column of the wider table, the feature that it comes from; and the reverse.
        self._sources = np.arange(len(widths), dtype=INDEX).repeat(widths)
        self._places = np.cumulative_sum(widths, include_initial=True)
        self._by_level = by_level
        self._cuts = self._widened_cuts(table.cuts)
        self._sets: dict[int, tuple[Words, bool]] = {}

        columns = range(*self._places[[layout.columns.start, layout.columns.stop]].tolist())
        self.layout, shape = replace(layout, columns=columns), (table.shape[0], len(columns))

        def widened(run: slice) -> BinnedTable:
            own = len(range(shape[0])[run]), shape[1]
            blocks = self._widened_values(table, by_row, run)
            return layout.backend.bin_table(blocks, own, self._cuts, columns.start)

        if mapped := mapped_source(table):
            self.table: BinnedTable = mapped.derived(
                shape, self._cuts, columns.start, lambda run: widened(run).bins(_ALL)
            )
        else:
            self.table = widened(_ALL)

    def config_for(self, config: BoostingConfig) -> BoostingConfig:
        """Return the config for the wider table, where a statistic has its column's constraints."""
        signs, groups, spent = config.signs, config.feature_groups, config.spent_features
        return replace(
            config,
            signs=None if signs is None else signs[self._sources],
            feature_groups=None if groups is None else groups.take(self._sources, axis=1),
            spent_features=None if spent is None else spent[self._sources],
        )

    def as_sets(self, trees: Trees) -> Trees:
        """Return the trees on the user's columns, each set's `threshold` noting its bin from 1."""
        features = np.where(trees.feature == LEAF, LEAF, self._sources[trees.feature])
        nodes = np.flatnonzero((features != LEAF) & (self._places[features] != trees.feature))
        bins = self._cuts.bins.offsets[trees.feature[nodes]] + trees.threshold[nodes].astype(int)
        thresholds, missing_left = trees.threshold.copy(), trees.missing_left.copy()
        n_words, ends = trees.n_words.copy(), trees.word_offsets[nodes].tolist()
        sets = [self._set_of(number) for number in bins.tolist()]
        thresholds[nodes], missing_left[nodes] = bins + 1, [left for _, left in sets]
        n_words[nodes] = [len(words) for words, _ in sets]
        pieces = [trees.bitsets] * (2 * len(sets) + 1)
        pieces[0::2], pieces[1::2] = np.split(trees.bitsets, ends), [words for words, _ in sets]
        return replace(
            trees,
            feature=features.astype(INDEX),
            threshold=thresholds,
            missing_left=missing_left,
            n_words=n_words,
            bitsets=np.concatenate(pieces),
        )

    def as_grown(self, trees: Trees) -> Trees:
        """Undo `as_sets`, so that a resumed fit can find its rows' leaves in the wider table."""
        is_noted = (trees.n_words > 0) & (trees.threshold > 0)
        bins = trees.threshold[is_noted].astype(np.int64) - 1
        features = np.where(trees.feature == LEAF, LEAF, self._places[trees.feature])
        features[is_noted] = self._cuts.bins.offsets.searchsorted(bins, "right") - 1
        thresholds = trees.threshold.copy()
        thresholds[is_noted] = self._cuts.upper_edges[bins]
        return replace(
            trees,
            feature=features.astype(INDEX),
            threshold=thresholds,
            n_words=np.where(is_noted, 0, trees.n_words).astype(INDEX),
            bitsets=trees.bitsets[~is_noted.repeat(trees.n_words)],
        )

    def _set_of(self, number: int) -> tuple[Words, bool]:
        """Return the categories up to this bin of the wider table, and if missing ones are too."""
        if number not in self._sets:
            column = int(self._cuts.bins.offsets.searchsorted(number, "right")) - 1
            source = int(self._sources[column])
            bins = self._by_level[source][:, column - self._places[source] - 1]
            left = bins <= number - self._cuts.bins.offsets[column]
            # Only some folds' statistics may lie past a threshold. The nearest category stands
            # for them, since XGBoost cannot load a split that has none on one side.
            if not left[:-1].any():
                left[bins[:-1].argmin()] = True
            elif left[:-1].all():
                left[bins[:-1].argmax()] = False
            words = Trees.bitset_of(left[:-1])
            self._sets[number] = words[: np.flatnonzero(words).max(initial=0) + 1], bool(left[-1])
        return self._sets[number]

    def _widened_cuts(self, cuts: Cuts) -> Cuts:
        """Return the cuts of the wider table, where a statistic's value is its bin's number."""
        bins, sources = cuts.bins, self._sources
        is_own = self._places[sources] == np.arange(len(sources))
        sizes = np.where(is_own, bins.sizes[sources], _STEP_BINS)
        edges, steps = np.empty(sizes.sum()), np.append(np.arange(_STEP_BINS - 1) + 0.5, np.inf)
        edges[is_own.repeat(sizes)] = cuts.upper_edges
        edges[~is_own.repeat(sizes)] = np.tile(steps, np.count_nonzero(~is_own))
        numbers = np.arange(len(sizes), dtype=INDEX)
        offsets = np.cumulative_sum(sizes, include_initial=True)
        categorical = bins.categorical[sources] & is_own
        has_missing = bins.has_missing[sources] & is_own
        return Cuts(FeatureBins(numbers, offsets, categorical, has_missing), edges)

    def _widened_values(
        self, table: BinnedTable, by_row: dict[int, HostArray], run: slice
    ) -> Iterator[Features]:
        for features, block in numbered_blocks(table, run):
            pieces, start = [], 0
            for feature in sorted(by_row.keys() & features):
                stop = feature - features.start + 1
                pieces += [block[:, start:stop], by_row[feature][run].astype(np.float64)]
                start = stop
            pieces.append(block[:, start:])
            if sparse.issparse(block):
                yield sparse.hstack(list(map(sparse.csr_array, pieces)), format="csr")
            else:
                yield np.hstack(pieces)


class _FoldSums:
    """Sums gradients by fold and category. A row with no weight is in one more fold, the last."""

    def __init__(self, rows: Rows, gradients: Array, folds: Sums) -> None:
        self._rows, self._gradients, self._folds = rows, gradients, folds
        self._scales = fixed_scale(rows.magnitudes(gradients), sum_bits(rows.n_rows))
        if rows.weights is not None:
            self._folds[~rows.ops.to_host(rows.weights).any(axis=1)] = _FOLDS

    def binned(self, codes: Sums, n_codes: int) -> tuple[Sums, HostArray]:
        """Return each row's cell, and the cells' bins as (folds + 1, codes, statistics)."""
        ops, ranks, n_outputs = self._rows.ops, self._rows.collective, self._rows.labels.shape[1]
        cells, shape = self._folds * n_codes + codes, (_FOLDS + 1, n_codes)
        n_cells = shape[0] * n_codes
        rows = ranks.allreduce(np.bincount(cells, minlength=n_cells)).reshape(shape)
        counts = rows[:_FOLDS].sum(axis=0)
        # Two bins for each doubling.
        sizes = exponent_of((counts + 1.0) * (counts + 1.0)).clip(None, _STEP_BINS) - 1
        statistics = [np.broadcast_to(sizes, shape)]
        if n_outputs <= _MOST_OUTPUTS:
            groups = ops.to_device(cells.astype(INDEX))
            sums = ranks.allreduce(ops.fixed_sums(self._gradients, self._scales, groups, n_cells))
            steps = self._steps(sums.reshape(*shape, -1), n_outputs, int(counts.sum()))
            statistics += [_even_bins(steps[..., at], rows[:_FOLDS]) for at in range(n_outputs)]
        return cells, np.stack(statistics, axis=2).astype(np.uint8)

    def _steps(self, sums: Sums, n_outputs: int, n_rows: int) -> Floats:
        """Return each category's Newton step beyond the table's, from the other folds' rows."""
        others = (sums.sum(axis=0) - sums) / self._scales
        whole = sums.sum(axis=(0, 1)) / self._scales
        usual = newton_step(whole[:n_outputs], whole[n_outputs:], 0.0, 0.0)
        hessians, prior = others[..., n_outputs:], whole[n_outputs:] / n_rows * _PRIOR_ROWS
        excess = others[..., :n_outputs] + hessians * usual
        return np.asarray(newton_step(excess, hessians + prior, 0.0, 0.0))


def _even_bins(steps: Floats, rows: Sums) -> HostArray:
    """Return each step's bin, among equally wide bins over the steps that nearly all rows have."""
    values = steps[: len(rows)].ravel()
    order = values.argsort(stable=True)
    before = rows.ravel()[order].cumsum()
    low, high = values[order[before.searchsorted([before[-1] // 200 + 1, before[-1] * 199 // 200])]]
    edges = low + (high - low) * (np.arange(1, _STEP_BINS) / _STEP_BINS)
    return np.asarray(edges.searchsorted(steps))

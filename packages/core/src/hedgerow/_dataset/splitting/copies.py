"""Finding the rows that are copies of others, as opposed to those that recur by chance."""

from typing import Final, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from hedgerow._dataset.digests import bin_totals, feature_digests, row_digests
from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import WORD, Array, BinnedTable, Collective, Flags, Sums, Words
from hedgerow.interfaces.formulas import exponent_of
from hedgerow.interfaces.numerics import draw

from .units import KEYS_AT_ONCE, least_by

#: How often each bin occurs is counted on about this many rows.
_COUNTED_ROWS: Final = 4096

#: Copies cannot sway a score while there is under one for this many rows.
_NEGLIGIBLE: Final = 1000

#: Repeated rows are copies if there are this many times as many as chance would explain.
_BEYOND_CHANCE: Final = 8

#: A text that this many rows share may well recur. They are counted in at most so many slots.
_STOCK_PHRASE, _TEXT_SLOTS = 10, 2**21

#: An evaluation set is compared with the training rows by about this many of its own.
_COMPARED_ROWS: Final = 1000


class RowDigests(NamedTuple):
    """Digests of a rank's rows, which are the same in any layout."""

    features: Words
    labels: Words

    @classmethod
    def of(cls, rows: Rows, table: BinnedTable) -> Self:
        ops = rows.ops
        labels = ops.to_host(row_digests(ops, rows.labels))
        if rows.bounds is not None:
            labels = draw(labels, 0) + ops.to_host(row_digests(ops, ops.to_device(rows.bounds)))
        features = _over_columns(rows, feature_digests(ops, table))
        return cls(draw(features if rows.texts is None else features + rows.texts, 0), labels)

    @property
    def whole(self) -> Words:
        return draw(self.features + self.labels, 0)


def originals_of(rows: Rows, table: BinnedTable) -> Sums | None:
    """Return the number of the first row that each row is a copy of, or None if there are none.

    A copy has the bins and labels of its original. Rows that recur by chance are not copies, since
    new rows will recur too.
    """
    ranks, digests = rows.collective, RowDigests.of(rows, table)
    # A probe that goes by the features has all the rows that share them, or none.
    is_probed = digests.features % WORD(rows.n_rows // KEYS_AT_ONCE + 1) == 0
    if not _has_repeats(_gathered(ranks, digests.whole[is_probed])):
        return None
    is_rare = _have_rare_features(rows, table)
    probe = RowDigests(*(_gathered(ranks, own[is_probed & is_rare]) for own in digests))
    if not _has_repeats(probe.whole) or _repeat_by_chance(probe):
        return None
    originals = rows.numbers
    originals[is_rare] = least_by(ranks, digests.whole[is_rare], originals[is_rare])
    return originals


def are_among(rows: Rows, table: BinnedTable, others: Rows, known: Words) -> bool:
    """Return whether these rows were taken from `others`, whose `whole` digests are `known`."""
    ranks, own = rows.collective, RowDigests.of(rows, table).whole
    totals = ranks.allgather_objects(int(own.sum()) - int(known.sum()))
    if rows.n_rows == others.n_rows and sum(totals) % 2**64 == 0:
        return True
    is_compared = rows.numbers % (rows.n_rows // _COMPARED_ROWS + 1) == 0
    wanted = _gathered(ranks, own[is_compared])
    if not ranks.allreduce(np.isin(wanted, known).astype(np.int64)).all():
        return False
    # In a table of few possible rows, all new ones are found as well.
    is_rare = _have_rare_features(rows, table, others.n_rows)[is_compared]
    return bool(2 * _gathered(ranks, is_rare).sum() > len(wanted))


def _has_repeats(digests: Words) -> bool:
    return (len(digests) - _n_distinct(digests)) * _NEGLIGIBLE > len(digests)


def _repeat_by_chance(probe: RowDigests) -> bool:
    """Return whether rows with equal features also differ in their labels, as copies never do.

    That shows up the tables whose columns depend on each other, and so allow fewer rows than each
    column alone suggests.
    """
    n_rows, n_distinct = len(probe.labels), _n_distinct(probe.whole)
    agreeing, differing = n_rows - n_distinct, n_distinct - _n_distinct(probe.features)
    counts = np.unique_counts(probe.labels).counts
    equal_pairs = int(counts @ counts) - n_rows
    unequal_pairs = n_rows * (n_rows - 1) - equal_pairs
    return agreeing * unequal_pairs < _BEYOND_CHANCE * differing * equal_pairs


def _have_rare_features(rows: Rows, table: BinnedTable, among: int | None = None) -> Flags:
    """Flag the rows with a rare text, or bins that would not recur in that many random rows."""
    stride, cuts = rows.n_rows // _COUNTED_ROWS + 1, table.cuts
    n_counted = -(-rows.n_rows // stride)
    bins = table.bins(np.flatnonzero(rows.numbers % stride == 0))
    firsts = cuts.bins.offsets[table.first_feature :][: table.shape[1]]
    cells = firsts[bins.indices] + bins.data if issparse(bins) else (firsts + bins).ravel()
    counts = rows.collective.allreduce(np.bincount(cells, minlength=cuts.bins.n_bins))
    # The cells that a sparse table does not store are zeros.
    unstored = n_counted - np.add.reduceat(counts, cuts.bins.offsets[:-1])
    counts += unstored.repeat(cuts.bins.sizes) * (cuts.stand_ins == 0)
    surprises = _sixteenth_bits(n_counted / counts.clip(1))
    needed = _sixteenth_bits(np.array([float(among or rows.n_rows)]))
    is_rare: Flags = _over_columns(rows, bin_totals(rows.ops, table, surprises)) > needed
    if rows.texts is None:
        return is_rare
    slots = (rows.texts % WORD(n_slots := min(4 * rows.n_rows, _TEXT_SLOTS))).astype(np.int64)
    sharing = rows.collective.allreduce(np.bincount(slots, minlength=n_slots))
    return np.asarray(is_rare | (sharing[slots] < _STOCK_PHRASE + rows.n_rows // n_slots))


def _sixteenth_bits(odds: np.ndarray) -> Words:
    """Return 16 times the binary logarithm, rounded down, by arithmetic that is exact anywhere."""
    for _ in range(4):
        odds = odds * odds
    return np.asarray(exponent_of(odds) - 1).astype(WORD)


def _n_distinct(digests: Words) -> int:
    return len(digests) - int(np.count_nonzero(np.diff(np.sort(digests)) == 0))


def _over_columns(rows: Rows, own: Array) -> Words:
    return np.asarray(rows.peers.allreduce(rows.ops.to_host(own)))


def _gathered(ranks: Collective, own: np.ndarray) -> np.ndarray:
    return np.concatenate(ranks.allgather(own))

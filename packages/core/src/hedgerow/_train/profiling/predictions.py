"""The mean and the spread of a new model's predictions for its own training rows."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from hedgerow._dataset.digests import feature_digests, row_digests
from hedgerow._dataset.gathering import joined, whole_table
from hedgerow._dataset.subsets import TableSubset
from hedgerow._model import FittedModel, ModelPredictor, mean_votes, predictions_from
from hedgerow._train.fit import Fit
from hedgerow.interfaces import WORD, Array, BinnedTable, Collective, Floats, HostArray, Sums, Words

_MOST_ROWS, _MOST_OUTPUTS = 1024, 16

#: Digests are put in buckets by up to this many of their leading bits.
_BUCKET_BITS: Final = 16

#: A forest keeps no margins, so it predicts anew with this many of its trees, on so many cells.
_FOREST_TREES, _MOST_CELLS = 8, 2**22


def boosted_moments(
    model: FittedModel, members: Sequence[Array], fit: Fit[Any], table: BinnedTable
) -> Floats:
    """Return `Profile.predictions`, from the training margins of each member of a blend."""
    if model.needs_offsets:
        return np.empty((2, 0))
    # Under column split, a rank may have kept the margins of only its own part of the rows.
    rows = fit.train if fit.train.peers.size == 1 else fit.train.own_part()
    first, *others = (rows.ops.to_host(fit.train.part(own)) for own in members)
    margins = sum(others, first) / len(members) if others else first
    if rows.n_rows > _MOST_ROWS:
        margins = margins[_drawn(rows.collective, row_digests(margins), _MOST_ROWS)]
    return _moments(fit, model, joined(rows.collective, margins))


def forest_moments(model: FittedModel, numbers: range, fit: Fit[Any], table: BinnedTable) -> Floats:
    """Return `Profile.predictions`. `numbers` are those of this rank's trees in the forest."""
    ops, layout = fit.layout.backend, fit.layout
    count = min(_MOST_ROWS, _MOST_CELLS // len(table.cuts.bins) + 1)
    if fit.train.n_rows > count:
        digests = layout.column_ranks.allreduce(feature_digests(table))
        table = TableSubset(table, _drawn(layout.row_ranks, digests, count))
    values = whole_table(layout, table)
    n_earlier = 0 if fit.has_own_cuts else numbers.start
    n_trees = min(max(_FOREST_TREES - n_earlier, 0), len(numbers))
    if fit.has_own_cuts and not n_trees:
        return np.empty((2, 0))
    votes = np.zeros((values.shape[0], len(model.base_margin)), np.int64)
    if n_trees:
        votes = ops.to_host(ModelPredictor.of(model, ops, 0, n_trees).votes(values))
    if fit.config.data_split == "broadcast":
        votes, n_trees = layout.ranks.allreduce(votes), sum(layout.ranks.allgather_objects(n_trees))
    return _moments(fit, model, ops.to_host(mean_votes(ops, ops.to_device(votes), n_trees)))


def _drawn(ranks: Collective, digests: Words, count: int) -> Sums:
    """Return this rank's places of `count` rows, at even steps through all ranks' sorted digests.

    So the order of the rows does not matter, and a row that recurs is drawn in proportion. Only the
    buckets of digests in which a step lands are gathered and sorted.
    """
    n_rows = int(ranks.allreduce(np.array([len(digests)]))[0])
    bits = min(n_rows.bit_length(), _BUCKET_BITS)
    buckets = (digests >> WORD(64 - bits)).view(np.int64)
    sizes = ranks.allreduce(np.bincount(buckets, minlength=2**bits))
    steps = (2 * np.arange(count) + 1) * n_rows // (2 * count)
    landings, is_hit = sizes.cumsum().searchsorted(steps, "right"), np.zeros(len(sizes), bool)
    is_hit[landings] = True
    near = is_hit[buckets].nonzero()[0]
    parts = ranks.allgather_objects(digests[near])
    chosen = np.concatenate(parts).argsort()[steps - (sizes * ~is_hit).cumsum()[landings]]
    chosen -= sum(map(len, parts[: ranks.rank]))
    return np.sort(near[chosen[(chosen >= 0) & (chosen < len(near))]])


def _moments(fit: Fit[Any], model: FittedModel, margins: HostArray) -> Floats:
    ops = fit.layout.backend
    found = predictions_from(ops, fit.objective, model.scaling, ops.to_device(margins))
    # Running sums of sorted values round alike on any machine, and for rows in any order.
    values = np.sort(ops.to_host(found)[:, :_MOST_OUTPUTS].T)
    moments = np.empty((2, len(values)))
    with np.errstate(all="ignore"):
        moments[0] = values.cumsum(axis=1)[:, -1] / len(margins) + 0.0
        values -= moments[0, :, None]
        moments[1] = np.sqrt((values * values).cumsum(axis=1)[:, -1] / len(margins))
    return moments if np.isfinite(moments).all() else np.empty((2, 0))

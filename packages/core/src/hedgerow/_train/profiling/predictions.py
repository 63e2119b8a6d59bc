"""The mean and the spread of a new model's predictions for its own training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._dataset.digests import feature_digests, row_digests
from hedgerow._dataset.gathering import whole_table
from hedgerow._dataset.subsets import TableSubset
from hedgerow._model import FittedModel, ModelPredictor, mean_votes, predictions_from
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Array, ArrayOps, BinnedTable, Collective, Floats, SingleRank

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
    ops, xp, members = rows.ops, rows.ops.xp, list(map(fit.train.part, members))
    if rows.n_rows > _MOST_ROWS:
        places = _drawn(ops, rows.collective, row_digests(ops, *members), _MOST_ROWS)
        members = [xp.take(own, places, axis=0) for own in members]
    first, *others = (xp.astype(own, xp.float64) for own in members)
    margins = xp.astype(sum(others, first) / len(members), xp.float32)
    return _moments(fit, model, xp.concat(_gathered(ops, rows.collective, margins)))


def forest_moments(model: FittedModel, numbers: range, fit: Fit[Any], table: BinnedTable) -> Floats:
    """Return `Profile.predictions`. `numbers` are those of this rank's trees in the forest."""
    ops, layout = fit.layout.backend, fit.layout
    count = min(_MOST_ROWS, _MOST_CELLS // len(table.cuts.bins) + 1)
    if fit.train.n_rows > count:
        digests = _summed(ops, layout.column_ranks, feature_digests(ops, table))
        table = TableSubset(table, ops.to_host(_drawn(ops, layout.row_ranks, digests, count)))
    values = whole_table(layout, table)
    n_earlier = 0 if fit.has_own_cuts else numbers.start
    n_trees = min(max(_FOREST_TREES - n_earlier, 0), len(numbers))
    if fit.has_own_cuts and not n_trees:
        return np.empty((2, 0))
    votes = ops.xp.zeros((values.shape[0], len(model.base_margin)), dtype=ops.xp.int64)
    if n_trees:
        votes = ModelPredictor.of(model, ops, 0, n_trees).votes(values)
    if fit.config.data_split == "broadcast":
        votes = _summed(ops, layout.ranks, votes)
        n_trees = sum(layout.ranks.allgather_objects(n_trees))
    return _moments(fit, model, mean_votes(ops, votes, n_trees))


def _drawn(ops: ArrayOps, ranks: Collective, digests: Array, count: int) -> Array:
    """Return this rank's places of `count` rows, at even steps through all ranks' sorted digests.

    So the order of the rows does not matter, and a row that recurs is drawn in proportion. Only the
    buckets of digests in which a step lands are gathered and sorted.
    """
    xp, n_rows = ops.xp, int(ranks.allreduce(np.array([len(digests)]))[0])
    bits = min(n_rows.bit_length(), _BUCKET_BITS)
    buckets = (digests >> (64 - bits)).view(np.int64)
    sizes = _summed(ops, ranks, xp.bincount(buckets, minlength=2**bits))
    steps = (2 * xp.arange(count) + 1) * n_rows // (2 * count)
    landings = xp.searchsorted(xp.cumulative_sum(sizes), steps, side="right")
    is_hit = xp.zeros(len(sizes), dtype=xp.bool)
    is_hit[landings] = True
    near = xp.nonzero(is_hit[buckets])[0]
    parts = _gathered(ops, ranks, digests[near])
    chosen = xp.argsort(xp.concat(parts))[steps - xp.cumulative_sum(sizes * ~is_hit)[landings]]
    chosen -= sum(map(len, parts[: ranks.rank]))
    return xp.sort(near[chosen[(chosen >= 0) & (chosen < len(near))]])


def _summed(ops: ArrayOps, ranks: Collective, own: Array) -> Array:
    """Return the sum of all ranks' device arrays. That of a lone rank stays on its device."""
    return own if ranks.size == 1 else ops.to_device(ranks.allreduce(ops.to_host(own)))


def _gathered(ops: ArrayOps, ranks: Collective, own: Array) -> list[Array]:
    """Return each rank's device array. That of a lone rank stays on its device."""
    if ranks.size == 1:
        return [own]
    return list(map(ops.to_device, ranks.allgather_objects(ops.to_host(own))))


def _moments(fit: Fit[Any], model: FittedModel, margins: Array) -> Floats:
    ops, count = fit.layout.backend, len(margins)
    found = predictions_from(ops, fit.objective, model.scaling, margins)
    values = ops.xp.ascontiguousarray(found[:, :_MOST_OUTPUTS])
    # Every rank has the whole sample. Its sums are in fixed point, so its order does not matter.
    sample = replace(fit.train, collective=SingleRank(), peers=SingleRank(), n_rows=count)
    with np.errstate(all="ignore"):
        means = sample.column_sums(values) / count
        errors = values - ops.to_device(means)
        moments = np.stack((means, np.sqrt(sample.column_sums(errors * errors) / count)))
    return moments if np.isfinite(moments).all() else np.empty((2, 0))

"""The mean and the spread of a new model's predictions for its own training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow._dataset.gathering import joined, whole_table
from hedgerow._dataset.subsets import TableSubset
from hedgerow._model import FittedModel, ModelPredictor, mean_votes, predictions_from
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Array, BinnedTable, Floats, HostArray

from .sample import on_host, places_of

_MOST_ROWS, _MOST_OUTPUTS = 1024, 16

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
    places = places_of(rows, _MOST_ROWS)
    first, *others = (on_host(rows, fit.train.part(own), places) for own in members)
    margins = sum(others, first) / len(members) if others else first
    return _moments(fit, model, joined(rows.collective, margins))


def forest_moments(model: FittedModel, numbers: range, fit: Fit[Any], table: BinnedTable) -> Floats:
    """Return `Profile.predictions`. `numbers` are those of this rank's trees in the forest."""
    ops, layout = fit.layout.backend, fit.layout
    count = min(_MOST_ROWS, _MOST_CELLS // len(table.cuts.bins) + 1)
    values = whole_table(layout, TableSubset(table, places_of(fit.train, count)))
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

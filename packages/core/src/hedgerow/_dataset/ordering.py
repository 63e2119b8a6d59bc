"""Giving ordered categories their places in the order, which trees then split as numbers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hedgerow._data import Feature
from hedgerow.interfaces import Cuts, HostArray, SingleRank, TreeBackend
from hedgerow.interfaces.sources import batch_rows

from .state import DatasetState
from .widening import NewFeature, widened


def in_order(
    state: DatasetState, ops: TreeBackend, ordered: Mapping[int, Feature], like: Cuts | int
) -> DatasetState:
    """Return the data set with these columns in place of its own. All ranks call it together.

    `like` is the cuts of a training set that has them already, or else `max_bin`.
    """
    if not ordered:
        return state
    table, layout = state.table, state.layout(ops)
    if table is not None:
        if state.data_split == "local":
            layout = replace(layout, row_ranks=SingleRank())
        features = (
            NewFeature(at, _places(state, at, own))
            for at, own in ordered.items()
            if at in state.columns
        )
        table = widened(layout, table, state.schema.places, features, like)
    return replace(state, schema=state.schema.changed(ordered), table=table)


def _places(state: DatasetState, position: int, ordered: Feature) -> HostArray:
    """Return the place in the order of each binned row's category."""
    table, column = state.table, state.schema.columns[position]
    assert table is not None
    if column.is_open:
        kept = state.table_rows
        rows = np.arange(table.shape[0]) if kept is None else np.flatnonzero(kept >= 0)
        raw = replace(state.raw, rows=rows)
        return raw.map(position, lambda cells: ordered.encode(cells, "missing"), np.float32)
    # The bin after the categories' is that of missing values.
    by_bin = np.array([*map(ordered.positions.get, column.categories), None], np.float32)
    places, step = np.empty(table.shape[0], np.float32), batch_rows(table.shape[1])
    for start in range(0, len(places), step):
        run = slice(start, start + step)
        places[run] = by_bin[table.bins(run)[:, position - table.first_feature]]
    return places

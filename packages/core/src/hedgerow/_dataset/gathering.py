"""Giving every rank a whole copy of a small table that is spread over the ranks."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import (
    Array,
    BinnedTable,
    Collective,
    Features,
    HostArray,
    SingleRank,
    TreeBackend,
)

from .rows import Rows

Part = TypeVar("Part")


def whole_rows(layout: Layout, rows: Rows, backend: TreeBackend) -> tuple[Rows, Features]:
    """Return all ranks' binned rows on that back end as those of one rank, and `whole_table`."""
    assert rows.table is not None

    def gathered(array: Array | None) -> Array:
        if array is None:
            return None
        return backend.to_device(joined(layout.row_ranks, layout.backend.to_host(array)))

    values = whole_table(layout, rows.table)
    whole = replace(
        rows,
        ops=backend,
        collective=SingleRank(),
        peers=SingleRank(),
        labels=gathered(rows.labels),
        weights=gathered(rows.weights),
        offsets=gathered(rows.offsets),
        first_row=0,
        kept=None,
        table=backend.bin_table([values], values.shape, rows.table.cuts, 0),
        source=None,
        given_values=None,
        made={},
        **{name: joined(layout.row_ranks, own) for name, own in rows.ties.items()},
    )
    return whole, values


def whole_table(layout: Layout, table: BinnedTable | None) -> Features:
    """Return values that fall in the bins of all ranks' rows and columns."""
    assert table is not None
    own = _stacked(list(table.values()) or [np.empty(table.shape)], 1)
    return joined(layout.column_ranks, joined(layout.row_ranks, own, 0), 1)


def whole_values(layout: Layout, rows: Rows) -> HostArray:
    """Return the encoded input columns of all ranks' rows, as a dense array."""
    with layout.ranks.together():
        own = rows.values() if layout.columns else np.empty((len(rows.labels), 0))
    return joined(layout.column_ranks, joined(layout.row_ranks, own, 0), 1)


def joined(ranks: Collective, own: Part, axis: int = 0) -> Part:
    """Return the ranks' arrays or sparse matrices end to end."""
    return own if ranks.size == 1 else _stacked(ranks.allgather_objects(own), axis)


def _stacked(parts: list[Any], axis: int) -> Any:
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        stack = sparse.hstack if axis else sparse.vstack
        return stack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts, axis)

"""Joining the ranks' rows or trees on every rank, with no second copy of the whole."""

from dataclasses import fields, replace
from typing import Any, Final

import numpy as np
from scipy import sparse

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._memory import machine_memory
from hedgerow.interfaces import Array, Collective, DataError, Features, HostArray, SingleRank, Trees
from hedgerow.interfaces.tables import HostTable

_MESSAGE_BYTES: Final = 2**23

#: The least that growing adds: two copies of a cell's bin, and a row's lanes, count and place.
_BYTES_PER_CELL: Final = 2
_BYTES_PER_LABEL: Final = 12
_BYTES_PER_ROW: Final = 24


def all_trees(ranks: Collective, own: Trees) -> Trees:
    return Trees(*(_joined(ranks, getattr(own, field.name)) for field in fields(Trees)))


def all_rows(layout: Layout, rows: Rows) -> Rows:
    """Return the whole binned training set, as one process would hold it."""
    ranks, ops, table = layout.row_ranks, layout.backend, rows.table
    assert table is not None
    bins = table.bins(slice(None))
    _check_memory(ranks, bins, rows)

    def joined(array: Array) -> Array:
        return None if array is None else ops.to_device(_joined(ranks, ops.to_host(array)))

    if any(ranks.allgather_objects(sparse.issparse(bins) and bins.shape[0] > 0)):
        own = sparse.hstack([sparse.csr_array(block) for block in table.values()], format="csr")
        blocks = iter([_joined_sparse(ranks, own)])
    else:
        bins = _joined(ranks, bins.toarray() if sparse.issparse(bins) else bins)
        blocks = HostTable(bins, table.cuts, 0).values()
    table = ops.bin_table(blocks, (rows.n_rows, table.shape[1]), table.cuts, 0)
    return replace(
        rows,
        collective=SingleRank(),
        labels=joined(rows.labels),
        weights=joined(rows.weights),
        first_row=0,
        kept=None,
        table=table,
        source=None,
    )


def _joined(ranks: Collective, own: HostArray) -> HostArray:
    """Concatenate the ranks' arrays. One with no rows has no say in the type."""
    outlines = ranks.allgather_objects((len(own), own.dtype))
    dtype = np.result_type(*[dtype for length, dtype in outlines if length] or [own.dtype])
    whole = np.empty((sum(length for length, _ in outlines), *own.shape[1:]), dtype)
    step = max(1, _MESSAGE_BYTES // max(1, whole[:1].nbytes))
    rest = whole
    for root, (length, _) in enumerate(outlines):
        part, rest = rest[:length], rest[length:]
        if root == ranks.rank:
            part[...] = own
        for start in range(0, length, step):
            part[start : start + step] = ranks.broadcast(part[start : start + step], root)
    return whole


def _joined_sparse(ranks: Collective, own: Features) -> Features:
    values, columns, lengths = (
        _joined(ranks, array) for array in (own.data, own.indices, np.diff(own.indptr))
    )
    # SciPy would copy the columns to match a wider type.
    starts = np.zeros(len(lengths) + 1, columns.dtype if len(values) < 2**31 else np.int64)
    np.cumsum(lengths, out=starts[1:])
    return sparse.csr_array((values, columns, starts), shape=(len(lengths), own.shape[1]))


def _check_memory(ranks: Collective, bins: Any, rows: Rows) -> None:
    arrays = [bins.data, bins.indices] if sparse.issparse(bins) else [bins]
    held = sum(array.nbytes for array in (*arrays, rows.labels, rows.weights) if array is not None)
    working = (
        arrays[0].size * _BYTES_PER_CELL
        + rows.labels.size * _BYTES_PER_LABEL
        + len(rows.labels) * _BYTES_PER_ROW
    )
    needed = held + int(ranks.allreduce(np.array([held + working], np.int64))[0])
    limit = ranks.memory_limit or machine_memory() / ranks.local_size
    with ranks.together():
        if needed > limit:
            raise DataError(
                f"Under data_split='broadcast' every rank holds all {rows.n_rows:,} rows, which "
                f"takes at least {needed / 1e9:.3g} GB, but rank {ranks.rank} may use "
                f"{limit / 1e9:.3g} GB. Use data_split='row' or 'local', or fewer and larger "
                "workers."
            )

"""Joining the ranks' rows or trees on every rank, with no second copy of the whole."""

from dataclasses import fields, replace
from typing import Final

import numpy as np
from scipy import sparse

from hedgerow._data.limits import machine_memory
from hedgerow.interfaces import Array, Collective, DataError, Features, HostArray, SingleRank, Trees

from ..datasets import Dataset
from ..layout import Layout

_MESSAGE_BYTES: Final = 2**23

#: The least that growing adds: two copies of a cell's bin, and a row's lanes, count and place.
_BYTES_PER_CELL: Final = 2
_BYTES_PER_LABEL: Final = 12
_BYTES_PER_ROW: Final = 24


def all_trees(ranks: Collective, own: Trees) -> Trees:
    return Trees(*(_joined(ranks, getattr(own, field.name)) for field in fields(Trees)))


def all_rows(layout: Layout, data: Dataset) -> Dataset:
    """The whole training set, as one process would hold it."""
    ranks, ops, rows = layout.row_ranks, layout.backend, data.rows
    _check_room(ranks, data)

    def joined(array: Array) -> Array:
        return None if array is None else ops.to_device(_joined(ranks, ops.to_host(array)))

    own = data.features if sparse.issparse(data.features) else ops.to_host(data.features)
    features = ops.load_features(_joined_features(ranks, own))
    whole = {"labels": joined(rows.labels), "weights": joined(rows.weights)}
    return Dataset(features, replace(rows, collective=SingleRank(), first_row=0, **whole), None)


def _joined(ranks: Collective, own: HostArray) -> HostArray:
    """Each rank's array in turn. One with no rows has no say in the type."""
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


def _joined_features(ranks: Collective, own: Features) -> Features:
    if not any(ranks.allgather_objects(sparse.issparse(own) and own.shape[0] > 0)):
        return _joined(ranks, own.toarray() if sparse.issparse(own) else own)
    own = sparse.csr_array(own)
    values, columns, lengths = (
        _joined(ranks, array) for array in (own.data, own.indices, np.diff(own.indptr))
    )
    # SciPy would copy the columns to match a wider type.
    starts = np.zeros(len(lengths) + 1, columns.dtype if len(values) < 2**31 else np.int64)
    np.cumsum(lengths, out=starts[1:])
    return sparse.csr_array((values, columns, starts), shape=(len(lengths), own.shape[1]))


def _check_room(ranks: Collective, data: Dataset) -> None:
    features, rows = data.features, data.rows
    is_sparse = sparse.issparse(features)
    arrays = [features.data, features.indices] if is_sparse else [features]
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

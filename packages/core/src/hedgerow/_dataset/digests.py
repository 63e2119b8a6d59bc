"""Digests of a table's cells that are the same however the table is stored and spread."""

from typing import Any, Final

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import WORD, Array, ArrayOps, BinnedTable, Features, Words
from hedgerow.interfaces.numerics import draw

from .subsets import mapped_source

_BLOCK_CELLS: Final = 2**16

#: A subset's dense bins are copied to be read, about this many at a time.
_RUN_CELLS: Final = 2**24

_ROWS, _COLUMNS = WORD(1), WORD(2)


def cell_sum(table: Features | None, first_row: int = 0, first_column: int = 0) -> int:
    """Return the sum, modulo 2**64, of each cell's bits times odd keys of its row and column."""
    if table is None:
        return 0
    n_rows, n_columns = table.shape
    column_keys = _keys(_COLUMNS, first_column, n_columns)
    if issparse(table):
        cells, row_keys = table.tocoo(), _keys(_ROWS, first_row, n_rows)
        return int((_bits(np, cells.data) * row_keys[cells.row]) @ column_keys[cells.col])
    step, sums = max(1, _BLOCK_CELLS // max(n_columns, 1)), np.empty(n_rows, WORD)
    for start in range(0, n_rows, step):
        sums[start : start + step] = _bits(np, table[start : start + step]) @ column_keys
    return int(_keys(_ROWS, first_row, n_rows) @ sums)


def bin_sum(ops: ArrayOps, table: BinnedTable, first_row: int) -> int:
    """Return the `cell_sum` of the table's `values`, without working those out."""
    return int(_keys(_ROWS, first_row, table.shape[0]) @ ops.to_host(feature_digests(ops, table)))


def feature_digests(ops: ArrayOps, table: BinnedTable) -> Array:
    """Return a digest of each row's bins. Those of ranks with other columns can be added."""
    bins = table.cuts.bins
    keys = _keys(_COLUMNS, 0, len(bins)).repeat(bins.sizes)
    return bin_totals(ops, table, _bits(np, table.cuts.stand_ins) * keys)


def row_digests(ops: ArrayOps, *arrays: Array) -> Array:
    """Return a digest of each row of some dense arrays of one shape, as if side by side."""
    xp, width = ops.xp, arrays[0].shape[1]
    keys = ops.to_device(_keys(_COLUMNS, 0, len(arrays) * width).reshape(-1, width, 1))

    def digests(*blocks: Array) -> Array:
        # NumPy adds a few long rows much faster than many short ones.
        by_column = (xp.ascontiguousarray(own.T) for own in blocks)
        first, *others = (_bits(xp, own) * keys[at] for at, own in enumerate(by_column))
        return xp.sum(sum(others, first), axis=0)

    return ops.map_rows(digests, *arrays)


def bin_totals(ops: ArrayOps, table: BinnedTable, terms: Words) -> Array:
    """Return each row's sum, modulo 2**64, of the `terms` of its bins. Every bin has a term."""
    xp, offsets, mapped = ops.xp, table.cuts.bins.offsets, mapped_source(table)
    own = slice(table.first_feature, table.first_feature + table.shape[1])
    totals = xp.zeros(table.shape[0], dtype=WORD)
    if 0 in table.shape:
        return totals

    def of_dense(bins: Array) -> Array:
        firsts, loaded = ops.to_device(offsets[own]), ops.to_device(terms)
        return ops.map_rows(lambda some: xp.sum(xp.take(loaded, firsts + some), axis=1), bins)

    def of_sparse(bins: Any) -> Words:
        of_zero = np.add.reduceat(terms * (table.cuts.stand_ins == 0), offsets[:-1])[own]
        excess = terms[offsets[own][bins.indices] + bins.data] - of_zero[bins.indices]
        running = np.cumulative_sum(excess, include_initial=True)
        return np.asarray(np.diff(running[bins.indptr]) + of_zero.sum())

    step = len(totals) if issparse(table.bins(slice(0))) else _RUN_CELLS // table.shape[1] + 1
    runs = [slice(start, start + step) for start in range(0, len(totals), step)]
    for run in mapped.batches_of(len(totals)) if mapped else runs:
        if issparse(bins := table.bins_in_place(ops, run)):
            totals[run] = ops.to_device(of_sparse(bins))
        else:
            totals[run] = of_dense(ops.to_device(bins))
    return totals


def _keys(axis: np.uint64, first: int, count: int) -> Words:
    return draw(axis, first + np.arange(count)) | WORD(1)


def _bits(xp: Any, values: Array) -> Array:
    """Return the values' mixed bits, with one pattern for every NaN and zero for either zero."""
    wide = xp.astype(values, xp.float64)
    wide += 0.0
    wide[xp.isnan(wide)] = np.nan
    bits = wide.view(WORD)
    # Round numbers differ only in their top bits, which a product would push out.
    top = bits >> 32
    bits ^= top
    top >>= 20
    bits ^= top
    return bits

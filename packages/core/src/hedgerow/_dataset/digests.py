"""Digests of a table's cells that are the same however the table is stored and spread."""

from collections.abc import Callable
from typing import Final

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import WORD, BinnedTable, Features, HostArray, Words
from hedgerow.interfaces.numerics import draw

from .subsets import mapped_source

_BLOCK_CELLS: Final = 2**16

_ROWS, _COLUMNS = WORD(1), WORD(2)


def cell_sum(table: Features | None, first_row: int = 0, first_column: int = 0) -> int:
    """Return the sum, modulo 2**64, of each cell's bits times odd keys of its row and column."""
    if table is None:
        return 0
    n_rows, n_columns = table.shape
    column_keys = _keys(_COLUMNS, first_column, n_columns)
    if issparse(table):
        cells, row_keys = table.tocoo(), _keys(_ROWS, first_row, n_rows)
        return int((_bits(cells.data) * row_keys[cells.row]) @ column_keys[cells.col])
    sums = _by_row(table, lambda block: _bits(block) @ column_keys)
    return int(_keys(_ROWS, first_row, n_rows) @ sums)


def bin_sum(table: BinnedTable, first_row: int) -> int:
    """Return the `cell_sum` of the table's `values`, without working those out."""
    return int(_keys(_ROWS, first_row, table.shape[0]) @ feature_digests(table))


def feature_digests(table: BinnedTable) -> Words:
    """Return a digest of each row's bins. Those of ranks with other columns can be added."""
    bins = table.cuts.bins
    return bin_totals(
        table, _bits(table.cuts.stand_ins) * _keys(_COLUMNS, 0, len(bins)).repeat(bins.sizes)
    )


def row_digests(table: HostArray) -> Words:
    """Return a digest of each row of a dense array."""
    keys = _keys(_COLUMNS, 0, table.shape[1])
    return _by_row(table, lambda block: _bits(block) @ keys)


def bin_totals(table: BinnedTable, terms: Words) -> Words:
    """Return each row's sum, modulo 2**64, of the `terms` of its bins. Every bin has a term."""
    offsets, mapped = table.cuts.bins.offsets, mapped_source(table)
    own = slice(table.first_feature, table.first_feature + table.shape[1])
    firsts, totals = offsets[own], np.empty(table.shape[0], WORD)
    for run in mapped.batches_of(len(totals)) if mapped else [slice(None)]:
        if not issparse(bins := table.bins(run)):
            totals[run] = _by_row(bins, lambda block: terms.take(firsts + block).sum(axis=1))
            continue
        of_zero = np.add.reduceat(terms * (table.cuts.stand_ins == 0), offsets[:-1])[own]
        excess = terms[firsts[bins.indices] + bins.data] - of_zero[bins.indices]
        running = np.cumulative_sum(excess, include_initial=True)
        totals[run] = np.diff(running[bins.indptr]) + of_zero.sum()
    return totals


def _by_row(table: HostArray, row_sums: Callable[[HostArray], Words]) -> Words:
    step, sums = max(1, _BLOCK_CELLS // max(table.shape[1], 1)), np.empty(len(table), WORD)
    for start in range(0, len(table), step):
        sums[start : start + step] = row_sums(table[start : start + step])
    return sums


def _keys(axis: np.uint64, first: int, count: int) -> Words:
    return draw(axis, first + np.arange(count)) | WORD(1)


def _bits(values: HostArray) -> Words:
    """Return the values' mixed bits, with one pattern for every NaN and zero for either zero."""
    wide = np.add(values, 0.0, dtype=np.float64)
    np.copyto(wide, np.nan, where=np.isnan(values))
    bits: Words = wide.view(WORD)
    # Round numbers differ only in their top bits, which a product would push out.
    top = bits >> 32
    bits ^= top
    top >>= 20
    bits ^= top
    return bits

"""Digests of a table's cells that are the same however the table is stored and spread."""

from typing import Final

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import WORD, Features, HostArray, Words
from hedgerow.interfaces.numerics import draw

_BLOCK_CELLS: Final = 2**16


def cell_sum(table: Features | None, first_row: int = 0, first_column: int = 0) -> int:
    """The sum, modulo 2**64, of each cell's bits times odd keys of its row and its column."""
    if table is None:
        return 0
    n_rows, n_columns = table.shape
    column_keys = draw(WORD(2), first_column + np.arange(n_columns)) | WORD(1)

    def row_keys(start: int, stop: int) -> Words:
        return draw(WORD(1), first_row + np.arange(start, min(stop, n_rows))) | WORD(1)

    if issparse(table):
        cells = table.tocoo()
        return int((_bits(cells.data) * row_keys(0, n_rows)[cells.row]) @ column_keys[cells.col])
    step = max(1, _BLOCK_CELLS // max(n_columns, 1))
    sums = (
        row_keys(start, start + step) @ (_bits(table[start : start + step]) @ column_keys)
        for start in range(0, n_rows, step)
    )
    return sum(map(int, sums)) % 2**64


def _bits(values: HostArray) -> Words:
    """Zero for either zero, so that sparse and dense agree, and one pattern for every NaN."""
    wide = np.add(values, 0.0, dtype=np.float64)
    np.copyto(wide, np.nan, where=np.isnan(values))
    bits: Words = wide.view(WORD)
    # Round numbers differ only in their top bits, which a product would push out.
    top = bits >> 32
    bits ^= top
    top >>= 20
    bits ^= top
    return bits

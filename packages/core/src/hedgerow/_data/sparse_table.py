"""A SciPy sparse array as a table. Only this module of the model's needs SciPy."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.interfaces import Features, Flags, HostArray

from .columns import Column, as_floats
from .tables import Recode, Table
from .values import read_array


class SparseTable(Table):
    """A SciPy sparse matrix or array of any format. An absent entry is zero."""

    def __init__(self, matrix: Any, role: str) -> None:
        super().__init__(matrix.shape, None, role)
        self._rows = sparse.csr_array(matrix)
        if not self._rows.has_canonical_format:
            self._rows = self._rows.copy()
            self._rows.sum_duplicates()

    @cached_property
    def _columns(self) -> Any:
        return self._rows.tocsc()

    def matrix(self) -> Features:
        rows = self._rows
        return sparse.csr_array((as_floats(rows.data), rows.indices, rows.indptr), rows.shape)

    def with_absent_missing(self, positions: HostArray) -> Table:
        stored = self._rows[:, positions].tocoo()
        absent = np.ones(stored.shape, np.bool_)
        absent[stored.coords] = False
        marks = sparse.csr_array(absent)
        nans = np.full(marks.nnz, np.nan, np.float32), positions[marks.indices], marks.indptr
        return SparseTable(self.matrix() + sparse.csr_array(nans, self._rows.shape), self.role)

    def plain(self) -> Flags:
        return np.ones(self.n_columns, np.bool_)

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        if not recoded.any():
            return self.matrix()
        kept, slots = np.flatnonzero(~recoded), np.flatnonzero(recoded)
        parts = [self.matrix()[:, kept].tocsc()]
        parts += [sparse.csc_array(recode(slot)[:, None]) for slot in slots.tolist()]
        order = np.argsort(np.concatenate([kept, slots]))
        return sparse.hstack(parts, format="csc")[:, order].tocsr()

    def _read(self, position: int) -> Column:
        stored = slice(*self._columns.indptr[position : position + 2])
        values = np.zeros(self.n_rows, self._columns.dtype)
        values[self._columns.indices[stored]] = self._columns.data[stored]
        return read_array(values, self.label(position))

    def _empty_plain_columns(self) -> Flags:
        missing = self._rows.indices[np.isnan(self._rows.data)]
        return np.asarray(np.bincount(missing, minlength=self.n_columns) == self.n_rows)

"""Holding batches to the first one's columns, and joining the few columns that stay in memory."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from hedgerow._data import Table
from hedgerow._data.columns import KIND_WORDS, Column, ColumnKind
from hedgerow._data.frames import ColumnTable
from hedgerow._data.tables import column_label
from hedgerow._data.values import pack
from hedgerow._words import listed
from hedgerow.interfaces import DataError

from .roles import select


class SameColumns:
    """The names and kinds that all batches so far agree on. An empty column suits any kind."""

    def __init__(self, first: Table, origin: str) -> None:
        self.names, self.n_columns, self._role = first.names, first.n_columns, first.role
        self.kinds: list[ColumnKind] = ["empty"] * self.n_columns
        self.categorical: set[int] = set()
        self._origin, self._origins = origin, [origin] * self.n_columns

    def aligned(self, table: Table) -> Table:
        """Return the table with its columns in the first batch's order."""
        if table.names == self.names and table.n_columns == self.n_columns:
            return table
        if table.names is None or self.names is None:
            fault = f"has {table.n_columns} columns, and {self._origin} has {self.n_columns}"
            if table.n_columns == self.n_columns:
                fault = f"has column names here or in {self._origin}, but not in both"
        elif absent := sorted(set(self.names) - set(table.names)):
            fault = f"lacks the column {listed(absent)}, which {self._origin} has"
        elif added := sorted(set(table.names) - set(self.names)):
            fault = f"has the column {listed(added)}, which {self._origin} lacks"
        else:
            return select(table, self.names, self._role)
        raise DataError(f"{self._role} {fault}. All must have the same columns.")

    def add(self, table: Table, origin: str) -> None:
        kinds, categorical = table.survey()
        if kinds == self.kinds and categorical == self.categorical:
            return
        for at, kind in enumerate(kinds):
            ours, theirs = (self.kinds[at], at in self.categorical), (kind, at in categorical)
            if self.kinds[at] == "empty":
                self.kinds[at], self._origins[at] = kind, origin
                self.categorical |= categorical & {at}
            elif kind != "empty" and ours != theirs:
                raise DataError(
                    f"The {column_label(self.names, at, self._role)} holds {_words(*theirs)}, but "
                    f"in {self._origins[at]} it holds {_words(*ours)}. Give it one type in all."
                )


class JoinedColumns:
    """Collects one argument of `fit`, such as `y`, from every batch."""

    def __init__(self, first: Table, is_flat: bool, origin: str) -> None:
        self._same, self._is_flat, self._role = SameColumns(first, origin), is_flat, first.role
        self._parts: list[list[Column]] = [[] for _ in range(first.n_columns)]

    def add(self, table: Table, origin: str) -> None:
        table = self._same.aligned(table)
        self._same.add(table, origin)
        for at, parts in enumerate(self._parts):
            parts.append(_compact(table.column(at)))

    def finish(self) -> ColumnTable:
        columns = []
        for kind, parts in zip(self._same.kinds, self._parts, strict=True):
            columns.append(_joined(parts, kind))
            parts.clear()
        return ColumnTable(columns, self._same.names, self._is_flat, self._role)


def _words(kind: ColumnKind, is_category: bool) -> str:
    return KIND_WORDS[kind] + " of a categorical type" * (is_category and kind != "text")


def _compact(column: Column) -> Column:
    """Return a small copy. A view would keep its batch alive, which the source may write over."""
    if column.codes is not None:
        return replace(column, codes=column.codes.astype(np.int32))
    values = column.values
    is_small = values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 128
    return replace(column, values=values.astype(np.int8 if is_small else values.dtype))


def _joined(parts: list[Column], kind: ColumnKind) -> Column:
    filled = [part for part in parts if part.kind != "empty"]
    if all(part.codes is None for part in filled):
        return Column("", kind, np.concatenate([part.cells() for part in parts]))
    places: dict[Any, int] = defaultdict(count().__next__)
    codes = [
        part.spread(np.array([places[level] for level in part.values.tolist()], np.int32), -1)
        for part in map(Column.coded, parts)
    ]
    are_intervals = all(part.holds_intervals for part in filled)
    levels = pack(list(places))
    return Column("", kind, levels, np.concatenate(codes), filled[0].is_category, are_intervals)

"""What the first pass learns of the features, whether their schema is new or already known."""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow._data import Schema, Table
from hedgerow._data.columns import EXACT_INTEGERS, Column, ColumnKind, check_level_count
from hedgerow._data.orders import Order
from hedgerow._data.spellings import ENOUGH_POINTS, points_of
from hedgerow._dataset.binning import has_missing
from hedgerow.interfaces import DataError, Features, HostArray

from .joining import SameColumns
from .spill import Spill


class NewFeatures:
    """Collects the names, kinds and categories of new features, and spills their values."""

    def __init__(self, spill: Spill, chosen: set[int], texts: set[int]) -> None:
        """Start a survey. The sets are those of `categorical_features` and `text_features`."""
        self.n_rows = self.n_columns = 0
        self.names: tuple[str, ...] | None = None
        self._spill, self._chosen = spill, chosen
        self._same: SameColumns | None = None
        self._levels: dict[int, set[Any]] = {}
        self._orders = defaultdict[int, set[Order]](set)
        self._points = Counter[int](dict.fromkeys(texts, ENOUGH_POINTS))

    @property
    def categorical(self) -> set[int]:
        """The positions of the columns that are categorical so far."""
        return set(self._levels)

    def aligned(self, table: Table, origin: str) -> Table:
        self._same = self._same or SameColumns(table, origin)
        return self._same.aligned(table)

    def values_of(self, table: Table) -> Features:
        """Return the table as floats, before any category has its code."""
        every = np.arange(table.n_columns)
        return table.features(every, ~table.plain(), lambda at: as_numbers(table.column(at)))

    def add(self, table: Table, values: Features, origin: str) -> None:
        assert self._same is not None
        self._same.add(table, origin)
        self.names, self.n_columns = table.names, table.n_columns
        self.n_rows += table.n_rows
        for at in self._chosen | self._same.categorical:
            levels = self._levels.setdefault(at, set())
            self._orders[at] |= table.orders(at)
            if self._same.kinds[at] == "text" and at not in self._chosen:
                new = (text for text in table.column(at).values if text not in levels)
                self._points[at] += points_of(new) if table.column(at).kind == "text" else 0
            if not self.has_much_to_read(at):
                levels.update(table.levels(at))
                check_level_count(len(levels), table.label(at))
        self._spill.add(values)

    def survey(self) -> tuple[list[ColumnKind], set[int]]:
        return (self._same.kinds, self._same.categorical) if self._same else ([], set())

    def orders(self, position: int) -> Set[Order]:
        return self._orders[position]

    def has_much_to_read(self, position: int) -> bool:
        return self._points[position] >= ENOUGH_POINTS

    def levels(self, position: int) -> list[Any]:
        if position not in self._levels and self.survey()[0][position] != "empty":
            name = self.names[position] if self.names else position
            raise DataError(
                f"The column {name!r} has a categorical type on only some ranks. Name it in "
                "categorical_features, or give it one type."
            )
        return list(self._levels.get(position, ()))


class KnownFeatures:
    """Features that take another data set's schema and cuts."""

    def __init__(self, schema: Schema, columns: range) -> None:
        self.schema, self.columns = schema, columns
        #: None needs a digest of its digits, since `values_of` gives exact codes.
        self.categorical: set[int] = set()
        self.has_missing = np.zeros(len(schema), np.int64)
        #: As `DatasetState.unknown_categories`.
        self.unknown: str | None = None

    def aligned(self, table: Table, origin: str) -> Table:
        return table

    def values_of(self, table: Table) -> Features:
        if not self.columns:
            return np.empty((table.n_rows, 0), np.float32)
        try:
            return self.schema.encode_inputs(
                table, "missing" if self.unknown else "error", self.columns
            )
        except DataError as error:
            # Any other fault is raised again.
            values, self.unknown = (
                self.schema.encode_inputs(table, "missing", self.columns),
                str(error),
            )
            return values

    def add(self, table: Table, values: Features, origin: str) -> None:
        own = slice(self.columns.start, self.columns.stop)
        self.has_missing[own] |= np.array(has_missing(values), bool)


def as_numbers(column: Column) -> HostArray:
    """Return a column as floats. A text becomes a digest, which is exact in a float32."""
    if column.kind != "text":
        return column.floats()
    return np.where((sums := column.checksums()) < 0, np.nan, sums >> 8).astype(np.float32)


def lost_digits(column: Column) -> HostArray:
    """Return the low bits of each integer that is too large for a float64, and else zero."""
    values = column.values
    if column.kind != "number":
        return np.zeros(column.n_rows)
    is_large = (abs(values) >= np.float64(EXACT_INTEGERS)) & (abs(values) < np.inf)
    digits = np.zeros(len(values))
    digits[is_large] = values[is_large].astype(object) % 2**32
    return column.spread(digits, 0.0)


def stored_as(values: Features, is_sparse: bool) -> Features:
    """Return the values as a sparse or a dense array."""
    if sparse.issparse(values) == is_sparse:
        return values
    return sparse.csr_array(values) if is_sparse else values.toarray()

"""The dates and texts that a data set keeps beside its bins, from which a fit derives features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow._data.columns import Column, ColumnKind
from hedgerow._data.zones import common_zone
from hedgerow.interfaces import HostArray, Sums

from .array_file import ArrayFile


class _StoredTexts(NamedTuple):
    """One batch of a column of text, as arrays that may be a mapped file."""

    codes: HostArray
    utf8: HostArray  #: the distinct texts, end to end
    starts: Sums  #: where each starts and the last one ends, in characters

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    def column(self) -> Column:
        joined = str(self.utf8.data, "utf-8", "surrogatepass")
        texts = [joined[start:stop] for start, stop in pairwise(self.starts.tolist())]
        return Column("a column of text", "text", np.array(texts, object), self.codes)


@dataclass(frozen=True)
class RawColumns:
    """A rank's `Schema.raw_columns`, which are read a batch at a time."""

    batches: Sequence[Mapping[int, Column | _StoredTexts]] = ()  #: with columns by position
    #: The places in the batches of a fit's rows, in any order and with any repeats.
    rows: Sums = field(default_factory=lambda: np.empty(0, np.int64))

    def of_rows(self, rows: Sums) -> Self:
        """Return some of these rows."""
        return replace(self, rows=self.rows[rows])

    def zone(self, position: int) -> str | None:
        """Return the time zone of a column of dates."""
        return common_zone(getattr(own.get(position), "zone", None) for own in self.batches)

    def pieces(self, position: int) -> Iterator[tuple[Sums, Column]]:
        """Yield the places among `rows` of each batch's rows, and their cells of one column."""
        (order, in_order), stop = self._sorted_rows, 0
        for cells in (batch[position] for batch in self.batches if batch):
            start, stop = stop, stop + cells.n_rows
            if len(own := in_order[(some := slice(*in_order.searchsorted([start, stop])))]):
                column = cells if isinstance(cells, Column) else cells.column()
                is_whole = np.array_equal(own, np.arange(start, stop))
                yield order[some], column if is_whole else column.take(own - start)

    @cached_property
    def _sorted_rows(self) -> tuple[Sums, Sums]:
        """The order that sorts `rows`, and the rows in it. Each pass over a column needs both."""
        order = self.rows.argsort(stable=True)
        return order, self.rows[order]

    def map(
        self, position: int, function: Callable[[Column], Any], dtype: Any, *shape: int
    ) -> HostArray:
        """Return a function of one column's cells, as an array of that shape and then the rows."""
        values = np.empty((*shape, len(self.rows)), dtype)
        for places, column in self.pieces(position):
            values[..., places] = function(column)
        return values

    @classmethod
    def load(cls, stored: list[list[Any]], arrays: Mapping[str, HostArray]) -> Self:
        """Return the batches that `store_batch` added to a file, from what it returned for each."""

        def cells(name: str, kind: ColumnKind, zone: str | None) -> Column | _StoredTexts:
            if kind == "text":
                return _StoredTexts._make(arrays[f"{name} {own}"] for own in _StoredTexts._fields)
            return Column("a column of dates", kind, arrays[name], zone=zone)

        return cls([{at: cells(*rest) for at, *rest in batch} for batch in stored])


def store_batch(file: ArrayFile, number: int, cells: Mapping[int, Column]) -> list[Any]:
    """Add a batch's raw columns to a file, and return the JSON that `RawColumns.load` needs."""
    stored = []
    for at, column in cells.items():
        stored.append([at, name := f"raw {number} {at}", column.kind, column.zone])
        if column.kind != "text":
            file.add(name, column.floats())
            continue
        texts = column.values.tolist()
        file.add(f"{name} codes", np.asarray(column.codes, np.int32))
        file.add(f"{name} utf8", np.frombuffer("".join(texts).encode(errors="surrogatepass"), "B"))
        file.add(f"{name} starts", np.cumsum([0, *map(len, texts)]))
    return stored

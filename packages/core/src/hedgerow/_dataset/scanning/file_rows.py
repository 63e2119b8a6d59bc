"""Columns of Parquet files, in a form that a cluster's workers read for themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hedgerow._data.locations import require_pyarrow
from hedgerow.interfaces import DataError, DivisibleBatches, Flags

from .parquet import ParquetFiles


class FilesNotSharedError(DataError):
    """A worker lacks the files that the client read, or has others at their paths."""


@dataclass(frozen=True)
class FileRows(DivisibleBatches):
    files: ParquetFiles
    schema: Any  #: Arrow's: the columns to give, with their types
    kept: Flags | None  #: a flag for each row of the files, unless all are kept
    shape: tuple[int, int]
    n_bytes: int

    @classmethod
    def like(cls, table: Any, files: ParquetFiles, kept: Flags | None) -> Self:
        """For an Arrow table that was read from those files."""
        return cls(files, table.schema, kept, table.shape, table.nbytes)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def __iter__(self) -> Iterator[Any]:
        if (files := self.files.reopened()) is None:
            raise FilesNotSharedError(f"A worker cannot read {self.files.label}.")
        row = 0
        for batch in files.batches(set(self.columns).__contains__):
            table, rows = (
                as_types(batch.frame, self.schema),
                slice(row, row := row + len(batch.frame)),
            )
            yield table if self.kept is None else table.filter(self.kept[rows])

    def joined(self) -> Any:
        return require_pyarrow().concat_tables([self.schema.empty_table(), *self])

    def part(self, rows: slice, columns: slice | list[str] | None) -> Self:
        names = columns if isinstance(columns, list) else self.columns[columns or slice(None)]
        schema = require_pyarrow().schema(map(self.schema.field, names))
        start, stop, kept = rows.start, rows.stop, self.kept
        if kept is not None:
            start, stop = np.append(kept.nonzero()[0], len(kept))[[start, stop]].tolist()
            kept = kept[start:stop]
        shape = rows.stop - rows.start, len(names)
        n_bytes = self.n_bytes * shape[0] * shape[1] // max(self.shape[0] * self.shape[1], 1)
        files = self.files.rows(start, stop)
        return replace(self, files=files, schema=schema, kept=kept, shape=shape, n_bytes=n_bytes)


def as_types(table: Any, schema: Any) -> Any:
    """The schema's columns of an Arrow table, in its types. A column with no values takes any."""
    pa = require_pyarrow()
    columns = [
        pa.nulls(len(table), field.type)
        if table[field.name].null_count == len(table)
        else table[field.name].cast(field.type, safe=False)
        for field in schema
    ]
    return pa.table(columns, schema.names)

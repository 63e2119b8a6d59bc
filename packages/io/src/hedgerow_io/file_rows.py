"""Columns of Parquet files, in a form that a cluster's workers read for themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hedgerow.interfaces import DataError, DivisibleBatches, Flags
from hedgerow_io.reading.joining import as_types
from hedgerow_io.reading.parquet import ParquetFiles


class FilesNotSharedError(DataError):
    """A worker lacks the files that the client read, or has others at their paths."""


@dataclass(frozen=True)
class FileRows(DivisibleBatches):
    """Some rows and columns of Parquet files, which are read wherever they are iterated over."""

    files: ParquetFiles
    schema: Any  #: Arrow's: the columns to give, with their types
    kept: Flags | None  #: a flag for each row of the files, unless all are kept
    shape: tuple[int, int]
    n_bytes: int

    @classmethod
    def like(cls, table: Any, files: ParquetFiles, kept: Flags | None) -> Self:
        """Return what stands for an Arrow table that was read from those files."""
        return cls(files, table.schema, kept, table.shape, table.nbytes)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def __iter__(self) -> Iterator[Any]:
        if (files := self.files.reopened()) is None:
            raise FilesNotSharedError(f"A worker cannot read {self.files.parts[0].file.name}.")
        row = 0
        for _, _, stored in files.tables(self.columns):
            table = as_types(stored, self.schema, files.purpose.needs_every_digit)
            rows = slice(row, row := row + len(stored))
            yield table if self.kept is None else table.filter(self.kept[rows])

    def joined(self) -> Any:
        return pa.concat_tables([self.schema.empty_table(), *self])

    def part(self, rows: slice, columns: slice | list[str] | None) -> Self:
        names = columns if isinstance(columns, list) else self.columns[columns or slice(None)]
        schema = pa.schema(map(self.schema.field, names))
        start, stop, kept = rows.start, rows.stop, self.kept
        if kept is not None:
            start, stop = np.append(kept.nonzero()[0], len(kept))[[start, stop]].tolist()
            kept = kept[start:stop]
        shape = rows.stop - rows.start, len(names)
        n_bytes = self.n_bytes * shape[0] * shape[1] // max(self.shape[0] * self.shape[1], 1)
        files = self.files.rows(start, stop)
        return replace(self, files=files, schema=schema, kept=kept, shape=shape, n_bytes=n_bytes)

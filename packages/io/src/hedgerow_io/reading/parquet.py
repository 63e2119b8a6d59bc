"""Reads Parquet: a whole stream, or any rows and columns of stored files, a batch at a time."""

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import Any, Final, Self

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.arrow import ArrowFSWrapper

from hedgerow.interfaces import DataError
from hedgerow.interfaces.sources import batch_rows
from hedgerow_io.locations import DataFile, DataFiles
from hedgerow_io.messages import each_note_once, errors_naming
from hedgerow_io.reading.joining import FileOutline, as_types, common_schema
from hedgerow_io.reading.partitions import Partitions
from hedgerow_io.reading.purpose import Purpose
from hedgerow_io.reading.typed import data_columns, tidied

#: Read ahead over all columns. Without a bound, PyArrow reads a whole row group at once.
_BUFFER_BYTES: Final = 2**25

#: An object store takes a while to answer for each footer.
_OPENED_AT_ONCE: Final = 8


@contextmanager
def _opened(where: Any, system: Any = None, buffer_bytes: int = 2**16) -> Iterator[pq.ParquetFile]:
    """Open a seekable stream, or a path in an fsspec file system."""
    try:
        with pq.ParquetFile(
            where,
            filesystem=system.fs if isinstance(system, ArrowFSWrapper) else system,
            buffer_size=buffer_bytes,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, the default, a year such as 9999 would wrap around.
            coerce_int96_timestamp_unit="us",
        ) as parquet:
            yield parquet
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            "The file cannot be read as Parquet. It may be cut short, damaged, or of another "
            f"format. {error}"
        ) from error


def read_parquet(stream: Any) -> Iterator[pa.Table]:
    """Yield a table with no rows, and then the rows of a seekable stream in batches."""
    with _opened(stream) as parquet:
        yield parquet.schema_arrow.empty_table()
        for batch in parquet.iter_batches(batch_rows(len(parquet.schema_arrow))):
            yield pa.Table.from_batches([batch])


@dataclass(frozen=True)
class _Part:
    """A file, as its footer describes it, and the rows of it that are to be read."""

    file: DataFile
    version: str
    footer: str  #: a digest
    schema: pa.Schema
    group_starts: list[int]
    rows: range

    @classmethod
    def of(cls, file: DataFile) -> Self:
        version = file.version()
        with errors_naming(file.name), _opened(file.path, file.system) as parquet:
            footer, schema = parquet.metadata, parquet.schema_arrow
        sizes = (footer.row_group(at).num_rows for at in range(footer.num_row_groups))
        starts = list(accumulate(sizes, initial=0))
        digest = sha256(pickle.dumps(footer)).hexdigest()
        return cls(file, version, digest, schema, starts, range(starts[-1]))

    def tables(self, wanted_names: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """Yield each batch's first row, and those of the named columns that the file stores."""
        file, wanted, starts, stored = self.file, self.rows, self.group_starts, self.schema.names
        names = sorted(set(wanted_names) & set(stored)) or stored[:1]
        groups = [
            at
            for at in range(len(starts) - 1)
            if starts[at] < wanted.stop and starts[at + 1] > wanted.start
        ]
        row, buffer_bytes = starts[groups[0]], max(_BUFFER_BYTES // max(len(names), 1), 2**14)
        self._check_unchanged()
        with errors_naming(file.name), _opened(file.path, file.system, buffer_bytes) as parquet:
            for batch in parquet.iter_batches(batch_rows(len(names)), groups, names):
                first = max(row, wanted.start)
                if own := batch[first - row : max(wanted.stop - row, 0)]:
                    yield first, pa.Table.from_batches([own])
                row += batch.num_rows
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if self.file.version() != self.version:
            raise DataError(f"{self.file.name} changed while it was being read. Scan it again.")


@dataclass(frozen=True)
class ParquetFiles:
    """Stored Parquet files as one table, whose columns and types their footers tell."""

    parts: list[_Part]
    partitions: Partitions
    purpose: Purpose
    schema: pa.Schema

    @classmethod
    def of(cls, data: DataFiles, purpose: Purpose) -> Self:
        """Read the footers, and raise if the files do not make one table."""
        with ThreadPoolExecutor(_OPENED_AT_ONCE) as threads:
            parts = list(threads.map(_Part.of, data.files))
        files = cls(parts, Partitions(data, purpose), purpose, pa.schema([]))
        with each_note_once():
            return replace(files, schema=common_schema(list(map(files._outline, parts)), purpose))

    @property
    def n_rows(self) -> int:
        """The number of rows that are to be read."""
        return sum(len(part.rows) for part in self.parts)

    def tables(self, names: Sequence[str]) -> Iterator[tuple[DataFile, int, pa.Table]]:
        """Yield each batch's file, its first row there, and these columns of it.

        Each is read while the one before it is in use, to wait less for a slow disk.
        """
        schema = pa.schema(map(self.schema.field, names))

        def read() -> Iterator[tuple[DataFile, int, pa.Table]]:
            for part in (part for part in self.parts if part.rows):
                for first, table in self._tidied_tables(part, names):
                    with errors_naming(part.file.name):
                        joined = as_types(table, schema, self.purpose.needs_every_digit)
                    yield part.file, first, joined

        coming = (batch for batch in read())
        with closing(coming), ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, coming, None)
            while (batch := ahead.result()) is not None:
                ahead = reader.submit(next, coming, None)
                yield batch

    def rows(self, start: int, stop: int) -> Self:
        """Return these consecutive rows of the table."""
        parts = []
        for part in self.parts:
            parts.append(replace(part, rows=part.rows[max(start, 0) : max(stop, 0)]))
            start, stop = start - len(part.rows), stop - len(part.rows)
        return replace(self, parts=parts)

    def reopened(self) -> Self | None:
        """Return the same rows on another machine, or None unless it has the same files."""
        parts = []
        for part in [part for part in self.parts if part.rows] or self.parts[:1]:
            try:
                here = _Part.of(part.file)
            except (OSError, DataError):
                return None
            if here.footer != part.footer:
                return None
            parts.append(replace(here, rows=part.rows))
        return replace(self, parts=parts)

    def _tidied_tables(self, part: _Part, names: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        unstored = set(names).difference(part.schema.names)
        for first, stored in part.tables(names):
            table = tidied(stored, self.purpose)
            yield first, self.partitions.added_to(table, part.file, only=unstored)

    def _outline(self, part: _Part) -> FileOutline:
        with errors_naming(part.file.name):
            names = data_columns(part.schema, self.purpose)
        no_rows = tidied(part.schema.empty_table().select(names), self.purpose)
        schema = self.partitions.added_to(no_rows, part.file).schema
        return FileOutline(part.file.name, schema, len(part.rows), partial(self._column, part))

    def _column(self, part: _Part, name: str) -> Iterator[pa.ChunkedArray]:
        return (table[name] for _, table in self._tidied_tables(part, [name]))

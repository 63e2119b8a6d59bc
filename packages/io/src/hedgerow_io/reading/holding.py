"""Keeping large Arrow tables in a mapped temporary file, so that they take no private memory.

Such a table reads as any other. So a column's type is inferred from all its cells, by the same
code and with the same result, whether the file is small or larger than memory.
"""

import mmap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Final

import pyarrow as pa

from hedgerow.interfaces.sources import batch_rows
from hedgerow.toolkit import writing_in

#: Tables up to this size stay in memory.
HELD_BYTES: Final = 2**25


def held(tables: Iterable[pa.Table], folder: Path | None) -> list[pa.Table]:
    """Return the tables as a list. If they are large, they lie in a mapped file in `folder`."""
    coming, first, size = iter(tables), deque[pa.Table](), 0
    while size <= HELD_BYTES:
        if (table := next(coming, None)) is None:
            return list(first)
        first.append(table)
        size += table.nbytes
    with writing_in(folder), TemporaryFile(dir=folder) as file:
        count = 0
        while (table := first.popleft() if first else next(coming, None)) is not None:
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            count, table = count + 1, None
        file.flush()
        content = pa.BufferReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return [pa.ipc.open_stream(content).read_all() for _ in range(count)]


def held_rows(tables: Iterable[pa.Table], folder: Path | None) -> pa.Table:
    """Return the rows of these tables as one table, which is `held`."""
    return pa.concat_tables(held(tables, folder))


def held_columns(columns: Iterable[tuple[str, pa.ChunkedArray]], folder: Path | None) -> pa.Table:
    """Return these named columns as one table, which is `held`."""
    tables = held((pa.table({name: column}) for name, column in columns), folder)
    return pa.table({table.column_names[0]: table.column(0) for table in tables})


def with_columns(
    table: pa.Table, columns: Iterable[tuple[str, pa.ChunkedArray]], folder: Path | None
) -> pa.Table:
    """Return the table with some of its columns replaced by these, which are `held`."""
    if not (new := held_columns(columns, folder)).num_columns:
        return table
    old = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(old | dict(zip(new.column_names, new.columns, strict=True)))


def runs_of(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Return the slices that cut a table into batches. A table with no rows has one."""
    step = batch_rows(n_columns)
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def changed(
    table: pa.Table, change: Callable[[pa.Table], pa.Table], folder: Path | None
) -> pa.Table:
    """Apply a function that treats each row by itself to a table, a batch at a time."""
    return held_rows((change(table[run]) for run in runs_of(*table.shape)), folder)


def filtered(table: pa.Table, keep: pa.ChunkedArray, folder: Path | None) -> pa.Table:
    """Return the flagged rows of a table, which are `held`."""
    return held_rows((table[run].filter(keep[run]) for run in runs_of(*table.shape)), folder)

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

from hedgerow._dataset.scanning.sources import batch_rows
from hedgerow._files import writing_in

#: Tables up to this size stay in memory.
HELD_BYTES: Final = 2**25


def held(tables: Iterable[pa.Table], folder: Path | None) -> list[pa.Table]:
    """The same tables, taken one at a time. `folder` is for the file, if there is need of one."""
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
    return pa.concat_tables(held(tables, folder))


def held_columns(columns: Iterable[tuple[str, pa.ChunkedArray]], folder: Path | None) -> pa.Table:
    tables = held((pa.table({name: column}) for name, column in columns), folder)
    return pa.table({table.column_names[0]: table.column(0) for table in tables})


def runs_of(n_rows: int, n_columns: int) -> Iterator[slice]:
    """A batch of rows at a time, and one batch even of none."""
    step = batch_rows(n_columns)
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def changed(
    table: pa.Table, change: Callable[[pa.Table], pa.Table], folder: Path | None
) -> pa.Table:
    """For a function that takes each row by itself."""
    return held_rows((change(table[run]) for run in runs_of(*table.shape)), folder)


def filtered(table: pa.Table, keep: pa.ChunkedArray, folder: Path | None) -> pa.Table:
    return held_rows((table[run].filter(keep[run]) for run in runs_of(*table.shape)), folder)

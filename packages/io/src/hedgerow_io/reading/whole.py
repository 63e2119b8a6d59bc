"""Reads all the rows of a file, a folder, a pattern or a list as one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import pyarrow as pa

from hedgerow.interfaces import DataError
from hedgerow_io.locations import DataFile, DataFiles
from hedgerow_io.messages import each_note_once, errors_naming, setting
from hedgerow_io.reading.conversion import Conversion
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.formats import Content, read_file
from hedgerow_io.reading.holding import held, held_rows, runs_of
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.joining import FileOutline, as_types, common_schema
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.partitions import Partitions
from hedgerow_io.reading.purpose import Purpose
from hedgerow_io.reading.text import FILE_STARTS


def read_whole(data: DataFiles, purpose: Conversion) -> FileData:
    """Return the usable rows of all the files. A large table is held in a temporary file."""
    with each_note_once():
        content, reader, starts = _read_files(data, purpose)
        with errors_naming(data.label), setting(FILE_STARTS, starts if data.files[1:] else ()):
            every = purpose.rows(content, reader)
            rows = every.usable(purpose.options.cache)
            if rows.targets.num_columns and not every.n_rows:
                raise DataError("There are no data rows.")
            if every.n_rows and not rows.n_rows:
                raise DataError("No row has a value for the target.")
        reader.note_losses(n_unlabelled=every.n_rows - rows.n_rows)
    return rows


def _read_files(
    data: DataFiles, purpose: Purpose
) -> tuple[Content, CellReader, Sequence[tuple[int, str]]]:
    """Return the files' content as one, a reader of its cells, and each file's first row."""
    partitions, names = Partitions(data, purpose), [file.name for file in data.files]
    readers: dict[str, CellReader] = {}

    def read(file: DataFile, like: Content | None) -> Content:
        with errors_naming(file.name):
            content = read_file(file, purpose)
            _check_same_format(content, like or content, names[0])
            readers[file.name] = CellReader.of(content, purpose.options)
        if isinstance(content, SparseRows):
            return content
        return replace(content, table=partitions.added_to(content.table, file))

    first = read(data.files[0], None)
    if len(data.files) == 1:
        return first, readers[names[0]], ()
    contents = (read(file, first) if at else first for at, file in enumerate(data.files))
    if isinstance(first, SparseRows):
        parts = [own for own in contents if isinstance(own, SparseRows)]
        return SparseRows.stacked(parts), readers[names[0]], ()
    coming = (own.table for own in contents if not isinstance(own, SparseRows))
    tables = dict(zip(names, held(coming, purpose.options.cache), strict=True))
    starts = list(zip(accumulate(map(len, tables.values()), initial=0), names, strict=False))
    return replace(first, table=_joined(tables, purpose)), _common_reader(readers), starts


def _check_same_format(content: Content, first: Content, first_name: str) -> None:
    if type(content) is not type(first):
        raise DataError(f"It has another format than {first_name}.")
    if isinstance(content, Cells) and isinstance(first, Cells):
        own, usual = content.layout.separator, first.layout.separator
        if own != usual:
            raise DataError(f"Its separator is {own!r}, but {first_name} has {usual!r}.")


def _joined(tables: dict[str, pa.Table], purpose: Purpose) -> pa.Table:
    """Return the tables, which are under their files' names, as one."""

    def outline(name: str) -> FileOutline:
        table = tables[name]
        return FileOutline(name, table.schema, len(table), lambda column: [table[column]])

    def converted() -> Iterator[pa.Table]:
        yield schema.empty_table()
        for name, table in tables.items():
            for run in runs_of(*table.shape) if len(table) else ():
                with errors_naming(name):
                    yield as_types(table[run], schema, purpose.needs_every_digit)

    schema = common_schema(list(map(outline, tables)), purpose)
    if all(table.schema == schema for table in tables.values()):
        return pa.concat_tables(tables.values())
    return held_rows(converted(), purpose.options.cache)


def _common_reader(readers: dict[str, CellReader]) -> CellReader:
    """Return a reader for all files. A decimal mark that one of them proves holds for all."""
    proofs = {reader.decimal: name for name, reader in readers.items() if reader.decimal}
    if len(proofs) > 1:
        raise DataError(
            f"{proofs[',']} has decimal commas, and {proofs['.']} has decimal points. Write all "
            "files' numbers in one way."
        )
    return readers[next(iter(proofs.values() or readers))]

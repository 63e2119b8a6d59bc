"""Reads the files of a folder, a pattern or a list as one table."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, TypeAlias

import pyarrow as pa
from scipy import sparse

from hedgerow._data.locations import DataFile, NoFilesError, find_files
from hedgerow._dataset.scanning.file_rows import as_types
from hedgerow._words import listed, shown
from hedgerow.interfaces import DataError
from hedgerow_io.messages import note
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.files import STANDARD_INPUT, errors_naming, read_file
from hedgerow_io.reading.holding import held, held_rows, runs_of
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.text import FILE_STARTS
from hedgerow_io.reading.typed import Typed

Content: TypeAlias = Cells | Typed | SparseRows


@dataclass(frozen=True)
class DataFiles:
    """What a `DATA` argument stands for."""

    label: str
    files: list[DataFile]

    @classmethod
    def at(cls, *locations: str | Path) -> Self:
        first, *others = (os.fspath(location) for location in locations)
        label = f"{first} and {len(others):,} more" if others else first
        if not others and (first == "-" or (os.path.exists(first) and not os.path.isdir(first))):
            return cls(label, [DataFile(first, None, first)])  # It may be a pipe.
        for location in (first, *others):
            if "://" in location:
                raise NoFilesError(f"{location} does not exist. The command line reads no URL.")
        return cls(label, find_files(locations))

    @property
    def paths(self) -> list[Path]:
        return [Path(file.path) for file in self.files]

    @property
    def stamp(self) -> object:
        """Changes whenever a file does. None for a pipe."""
        if not all(path != STANDARD_INPUT and path.is_file() for path in self.paths):
            return None
        facts = ((path.resolve(), path.stat()) for path in self.paths)
        return [(path, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for path, own in facts]


@contextmanager
def reading(
    data: DataFiles, options: ReadOptions, expected: Sequence[str]
) -> Iterator[tuple[Content, CellReader]]:
    """The rows of all files, and their reader. An error in the block names the files."""
    if len(data.files) == 1:
        content, reader = _read(data.files[0], options, expected)
        starts = []
    else:
        with _each_note_once():
            content, reader, sizes = _read_several(data.files, options, expected)
        names = (file.name for file in data.files)
        starts = list(zip(accumulate(sizes, initial=0), names, strict=False))
    token = FILE_STARTS.set(starts)
    try:
        with errors_naming(data.label):
            yield content, reader
    finally:
        FILE_STARTS.reset(token)


def _read(
    file: DataFile, options: ReadOptions, expected: Sequence[str]
) -> tuple[Content, CellReader]:
    with errors_naming(file.name):
        content = read_file(
            Path(file.path), options, [n for n in expected if n not in file.partition]
        )
        if isinstance(content, SparseRows):
            return content, CellReader(options, None)
        reader = CellReader.of(content, options)
    if isinstance(content, Cells):
        texts = {name: own if own is None else str(own) for name, own in file.partition.items()}
        file = replace(file, partition=dict(texts))
    return replace(content, table=file.with_partition(content.table)), reader


def _read_several(
    files: list[DataFile], options: ReadOptions, expected: Sequence[str]
) -> tuple[Content, CellReader, list[int]]:
    """Also gives each file's number of rows."""
    first, reader = _read(files[0], options, expected)
    readers = {files[0].name: reader}

    def each() -> Iterator[Any]:
        yield first
        for file in files[1:]:
            content, readers[file.name] = _read(file, options, expected)
            with errors_naming(file.name):
                _check_alike(content, first, files[0].name)
            yield content

    if isinstance(first, SparseRows):
        parts = list(each())
        width = max(part.features.shape[1] for part in parts)
        for part in parts:
            part.features.resize(len(part.labels), width)
        features = sparse.vstack([part.features for part in parts], format="csr")
        labels = [own for part in parts for own in part.labels]
        queries = pa.chunked_array(
            [own for part in parts for own in part.queries.chunks], pa.int64()
        )
        return SparseRows(features, labels, queries), reader, []
    names = first.table.column_names
    tables = held((content.table.select(names) for content in each()), options.cache)
    table = _joined(files, tables, options.cache)
    return replace(first, table=table), _common_reader(readers), list(map(len, tables))


def _check_alike(content: Content, first: Content, first_name: str) -> None:
    if type(content) is not type(first):
        raise DataError(f"It has another format than {first_name}.")
    if isinstance(content, SparseRows) or isinstance(first, SparseRows):
        return
    ours, theirs = set(content.table.column_names), set(first.table.column_names)
    if theirs - ours:
        raise DataError(
            f"It lacks the column {listed(sorted(theirs - ours))}, which {first_name} has."
        )
    if ours - theirs:
        raise DataError(
            f"It has the column {listed(sorted(ours - theirs))}, which {first_name} lacks."
        )
    if isinstance(content, Cells) and isinstance(first, Cells):
        separators = content.layout.separator, first.layout.separator
        if len(set(separators)) > 1:
            raise DataError(
                f"Its separator is {separators[0]!r}, but {first_name} has {separators[1]!r}."
            )


def _joined(files: list[DataFile], tables: list[pa.Table], folder: Path | None) -> pa.Table:
    """A column takes the type that holds every file's values, as integers widen to floats."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    fields = []
    for name in tables[0].column_names:
        filled = [(f, t) for f, t in zip(files, tables, strict=True) if t[name].null_count < len(t)]
        schemas = [table.select([name]).schema for _, table in filled] or [
            tables[0].select([name]).schema
        ]
        common = schemas[0]
        for (file, _), own in zip(filled, schemas, strict=False):
            try:
                common = pa.unify_schemas([common, own], promote_options="permissive")
            except pa.ArrowException:
                raise DataError(
                    f"{file.name}: Column {shown(name)} holds {own.types[0]}, but in "
                    f"{filled[0][0].name} it holds {schemas[0].types[0]}. Give it one type in all."
                ) from None
        fields.append((name, common.types[0]))

    schema = pa.schema(fields)
    return held_rows(
        (as_types(t[run], schema) for t in tables for run in runs_of(*t.shape)), folder
    )


def _common_reader(readers: dict[str, CellReader]) -> CellReader:
    """A decimal mark that one file proves holds for all."""
    proofs = {reader.decimal: name for name, reader in readers.items() if reader.decimal}
    if len(proofs) > 1:
        raise DataError(
            f"{proofs[',']} has decimal commas, and {proofs['.']} has decimal points. Write all "
            "files' numbers in one way."
        )
    return readers[next(iter(proofs.values() or readers))]


@contextmanager
def _each_note_once() -> Iterator[None]:
    try:
        with redirect_stderr(notes := io.StringIO()):
            yield
    finally:
        for line in dict.fromkeys(notes.getvalue().splitlines()):
            note(line)

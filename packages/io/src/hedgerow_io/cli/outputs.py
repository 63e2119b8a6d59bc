"""Checking output paths before the work starts, and writing tables to them atomically."""

import csv
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, TypeAlias

import click
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.interfaces import DataError
from hedgerow.toolkit import atomic_write, counted
from hedgerow_io.messages import note
from hedgerow_io.reading.compression import is_compressed

_Batches: TypeAlias = Iterable[pa.RecordBatch]

# CSV under one of these names would mislead whatever opens it.
_OTHER_FORMATS = frozenset(
    [
        ".xlsx",
        ".xlsm",
        ".xlsb",
        ".xls",
        ".ods",
        ".numbers",
        ".npy",
        ".npz",
        ".pkl",
        ".pickle",
        ".joblib",
        ".h5",
        ".hdf5",
        ".orc",
        ".avro",
        ".xml",
        ".html",
        ".yaml",
        ".yml",
        ".db",
        ".sqlite",
        ".duckdb",
        ".dta",
        ".sav",
        ".rds",
        ".mat",
        ".pdf",
        ".svm",
        ".libsvm",
    ]
)
# A spreadsheet runs a cell that starts like this, unless the cell is a number.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)(\s*[-=+@]|[\t\r])")


def check_output(path: Path, inputs: Iterable[Path | str]) -> None:
    """Refuse an output that would replace an input or that cannot be written."""
    if is_compressed(path):
        raise click.ClickException(f"--output {path}: the file is not compressed; drop the suffix.")
    if path.is_char_device() or path.is_fifo():
        return  # Written to in place.
    if path.is_dir():
        raise click.ClickException(f"--output {path} is a folder.")
    for source in inputs:
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise click.ClickException(f"--output {path} would overwrite the input {source}.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise click.ClickException(
            f"--output {path} cannot be written in {path.parent}: {error.strerror}."
        ) from error


def check_table_suffix(path: Path) -> None:
    """Refuse the suffix of a format that is not written."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise click.ClickException(
            f"--output {path}: {path.suffix} is not written. Use one of {', '.join(_WRITERS)}."
        )


def write_tables(tables: Iterable[pa.Table], path: Path | None) -> None:
    """Write one table or more, with the same columns, as one.

    The suffix names the format, which is otherwise CSV. Without a path it is standard output.
    """
    first = next(coming := iter(tables))
    batches = (some for own in chain([first], coming) for some in own.to_batches())
    if path is None:
        _write_csv(first.schema, batches, sys.stdout.buffer)
        return
    with atomic_write(path) as file:
        _WRITERS.get(path.suffix.lower(), _write_csv)(first.schema, batches, file)


def _records(batches: _Batches) -> Iterator[bytes]:
    for batch in batches:
        for record in batch.to_pylist():
            try:
                yield json.dumps(_without_nan(record), allow_nan=False, default=str).encode()
            except ValueError:
                raise DataError("JSON cannot hold a number that is infinite.") from None


def _without_nan(record: dict[str, Any]) -> dict[str, Any]:
    return {name: None if value != value else value for name, value in record.items()}


def _write_json(schema: pa.Schema, batches: _Batches, file: BinaryIO) -> None:
    file.write(b"[")
    file.writelines(b",\n"[not row :] + record for row, record in enumerate(_records(batches)))
    file.write(b"\n]\n")


def _write_json_lines(schema: pa.Schema, batches: _Batches, file: BinaryIO) -> None:
    file.writelines(record + b"\n" for record in _records(batches))


def _write_typed(make: Any, schema: pa.Schema, batches: _Batches, file: BinaryIO) -> None:
    with make(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(schema: pa.Schema, batches: _Batches, file: BinaryIO, separator: str = ",") -> None:
    # The csv module quotes a carriage return in a cell only while its lines end in one.
    lines = SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n".encode()))
    writer = csv.writer(lines, delimiter=separator, lineterminator="\r\n")
    writer.writerow(map(_inert, schema.names))
    n_changed = 0
    for batch in batches:
        columns = list(map(_cells, batch.columns))
        for at, field in enumerate(schema):
            if not pa.types.is_floating(field.type):
                texts, columns[at] = columns[at], list(map(_inert, columns[at]))
                n_changed += sum(map(str.__ne__, texts, columns[at]))
        writer.writerows(zip(*columns, strict=True))
    file.flush()
    if n_changed:
        note(
            f"Put an apostrophe before {counted(n_changed, 'cell')} that a spreadsheet would run "
            "as a formula. A .parquet or .jsonl --output holds them unchanged."
        )


def _cells(column: pa.Array) -> list[str]:
    # Arrow would give a UUID's bytes, and has no text for a list.
    if not (isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type)):
        with suppress(pa.ArrowInvalid):
            # Arrow prints the fewest digits that give a float32 back; Python would print more.
            return list(column.cast(pa.string()).fill_null("").to_pylist())
    return ["" if value is None else str(value) for value in column.to_pylist()]


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


_WRITERS: dict[str, Callable[[pa.Schema, _Batches, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, separator="\t"),
    **dict.fromkeys((".parquet", ".pq"), partial(_write_typed, pq.ParquetWriter)),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), partial(_write_typed, pa.ipc.new_file)),
    ".json": _write_json,
    **dict.fromkeys((".jsonl", ".ndjson"), _write_json_lines),
}

"""Checking output paths before the work starts, and writing tables to them atomically."""

import csv
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import click
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow._cli.compression import is_compressed
from hedgerow._files import atomic_write
from hedgerow.interfaces import DataError

_BATCH_ROWS = 10_000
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


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace an input or that cannot be written."""
    if is_compressed(path):
        raise click.ClickException(f"--output {path}: the file is not compressed; drop the suffix.")
    if path.is_char_device() or path.is_fifo():
        return  # Written to in place.
    if path.is_dir():
        raise click.ClickException(f"--output {path} is a folder.")
    for source in filter(None, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise click.ClickException(f"--output {path} would overwrite the input {source}.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise click.ClickException(
            f"--output {path} cannot be written in {path.parent}: {error.strerror}."
        ) from error


def check_table_suffix(path: Path) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise click.ClickException(
            f"--output {path}: {path.suffix} is not written. Use one of {', '.join(_WRITERS)}."
        )


def write_table(table: pa.Table, path: Path | None) -> None:
    """Write the format that the suffix names, else CSV; without a path, CSV on standard output."""
    if path is None:
        _write_csv(table, sys.stdout.buffer)
        return
    with atomic_write(path) as file:
        _WRITERS.get(path.suffix.lower(), _write_csv)(table, file)


def _records(table: pa.Table) -> Iterator[bytes]:
    for batch in table.to_batches(_BATCH_ROWS):
        for record in batch.to_pylist():
            try:
                yield json.dumps(record, allow_nan=False).encode()
            except ValueError:
                raise DataError("JSON cannot hold a prediction that is infinite.") from None


def _write_json(table: pa.Table, file: BinaryIO) -> None:
    file.write(b"[")
    file.writelines(b",\n"[not row :] + record for row, record in enumerate(_records(table)))
    file.write(b"\n]\n")


def _write_json_lines(table: pa.Table, file: BinaryIO) -> None:
    file.writelines(record + b"\n" for record in _records(table))


def _write_feather(table: pa.Table, file: BinaryIO) -> None:
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _write_csv(table: pa.Table, file: BinaryIO, separator: str = ",") -> None:
    # The csv module quotes a carriage return in a cell only while its lines end in one.
    lines = SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n".encode()))
    writer = csv.writer(lines, delimiter=separator, lineterminator="\r\n")
    writer.writerow(map(_inert, table.column_names))
    for batch in table.to_batches(_BATCH_ROWS):
        writer.writerows(zip(*map(_cells, batch.columns), strict=True))
    file.flush()


def _cells(column: pa.Array) -> list[str]:
    # Arrow prints the fewest digits that give a float32 back; Python would print a float64's.
    cells: list[str] = column.cast(pa.string()).fill_null("").to_pylist()
    return cells if pa.types.is_floating(column.type) else list(map(_inert, cells))


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


_WRITERS: dict[str, Callable[[pa.Table, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, separator="\t"),
    **dict.fromkeys((".parquet", ".pq"), pq.write_table),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), _write_feather),
    ".json": _write_json,
    **dict.fromkeys((".jsonl", ".ndjson"), _write_json_lines),
}

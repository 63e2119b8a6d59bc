"""Checking output paths before the work starts, and writing tables to them atomically."""

import csv
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import click
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow._cli.compression import is_compressed
from hedgerow._files import atomic_write

_BATCH_ROWS = 10_000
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
        if path.exists() and path.samefile(source):
            raise click.ClickException(f"--output {path} would overwrite the input {source}.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise click.ClickException(
            f"--output {path} cannot be written in {path.parent}: {error.strerror}."
        ) from error


def write_table(table: pa.Table, path: Path | None) -> None:
    """Write Parquet if the suffix says so, else CSV; without a path, CSV on standard output."""
    if path is None:
        _write_csv(table, sys.stdout.buffer)
        return
    with atomic_write(path) as file:
        if path.suffix.lower() == ".parquet":
            pq.write_table(table, file)
        else:
            _write_csv(table, file, "\t" if path.suffix.lower() == ".tsv" else ",")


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

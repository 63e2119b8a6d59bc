"""Training on the ranks of a communicator, or on a scheduler's workers."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from typing import Any

import click

from hedgerow.interfaces import Collective
from hedgerow.toolkit.data import open_collective
from hedgerow_io.file_rows import FileRows
from hedgerow_io.locations import DataFiles
from hedgerow_io.messages import HELD_NOTES, setting
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.formats import is_stored_parquet
from hedgerow_io.reading.parquet import ParquetFiles
from hedgerow_io.reading.purpose import Purpose


def open_ranks(parameters: dict[str, Any], scheduler: str | None) -> Collective:
    """Return the ranks that run this command: one, unless the parameters name a communicator."""
    communicator = parameters.get("communicator")
    if communicator is not None and scheduler is not None:
        raise click.UsageError("Pass either --communicator or --scheduler, not both.")
    return open_collective(communicator, parameters.get("timeout"))


@contextmanager
def in_step(ranks: Collective) -> Iterator[None]:
    """Do work that is alike on all ranks. Only the first prints notes, and all raise an error."""
    quiet = redirect_stderr(io.StringIO()) if ranks.rank else nullcontext()
    with ranks.aborting(), ranks.together(), quiet:
        yield


def parquet_for_workers(data: DataFiles, purpose: Purpose) -> ParquetFiles | None:
    """Return the files, if their stored columns are the very ones that the command has read."""
    if purpose.roles.numeric or purpose.roles.time:  # These are parsed, or renamed.
        return None
    if not all(is_stored_parquet(file, purpose.options) for file in data.files):
        return None
    with setting(HELD_NOTES, []):  # The first reading gave them.
        return ParquetFiles.of(data, purpose)


def read_by_workers(data: FileData, files: ParquetFiles | None) -> dict[str, Any]:
    """Return the arguments of `fit`. With `files`, the features and targets stay in them."""
    tables = {"X": data.features, "y": data.targets}
    if files is not None:
        tables = {name: FileRows.like(own, files, data.kept) for name, own in tables.items()}
    return tables | data.arguments

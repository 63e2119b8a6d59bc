"""Training on the ranks of a communicator, or on a scheduler's workers."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from typing import Any

import click

from hedgerow import shard
from hedgerow._data.locations import find_files
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.scanning.file_rows import FileRows
from hedgerow._dataset.scanning.parquet import ParquetFiles
from hedgerow._params.execution import open_collective
from hedgerow.interfaces import Collective, DataError
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.folders import DataFiles
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.roles import Roles


def open_ranks(parameters: dict[str, Any], scheduler: str | None) -> Collective:
    """The ranks that run this command: one, unless the parameters name a communicator."""
    communicator = parameters.get("communicator")
    if communicator is not None and scheduler is not None:
        raise click.UsageError("Pass either --communicator or --scheduler, not both.")
    return open_collective(communicator, parameters.get("timeout"))


@contextmanager
def in_step(ranks: Collective) -> Iterator[None]:
    """Work that every rank does alike. Only the first prints notes, and all raise any error."""
    quiet = redirect_stderr(io.StringIO()) if ranks.rank else nullcontext()
    with ranks.aborting(), ranks.together(), quiet:
        yield


def own_part(data: FileData, ranks: Collective, by: str) -> FileData:
    """What this rank keeps of the whole file."""
    if ranks.size == 1:
        return data
    if by == "column":
        return replace(data, features=shard(data.features, ranks.rank, ranks.size, by))
    return replace(
        data,
        features=shard(data.features, ranks.rank, ranks.size),
        targets=shard(data.targets, ranks.rank, ranks.size),
        per_row={name: shard(own, ranks.rank, ranks.size) for name, own in data.per_row.items()},
    )


def parquet_for_workers(data: DataFiles, options: ReadOptions, roles: Roles) -> ParquetFiles | None:
    """The files, if a worker that reads them plainly gets the values that the command line does."""
    if options.missing or roles.numeric or options.format not in (None, "parquet"):
        return None
    if roles.time:
        return None  # The labels have other names than in the files.
    if data.stamp is None:
        return None  # A pipe is read only once.
    try:
        files = [own if own.system else find_files([own.path])[0] for own in data.files]
        return ParquetFiles.of(files, data.label)
    except DataError:
        return None


def read_by_workers(data: FileData, files: ParquetFiles | None) -> tuple[Any, GivenLabels]:
    """Return the features and the labels. With `files`, the features and targets stay in them."""
    if files is None:
        return data.features, data.given
    X, y = (FileRows.like(table, files, data.kept) for table in (data.features, data.targets))
    return X, data.given._replace(y=y)

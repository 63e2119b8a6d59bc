"""Training on the ranks of a communicator, or on a scheduler's workers."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from typing import Any

import click

from hedgerow import shard
from hedgerow._cli.reading.file_data import FileData
from hedgerow._params.execution import open_collective
from hedgerow.interfaces import Collective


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
    features = shard(data.features, ranks.rank, ranks.size)
    weights = None if data.weights is None else shard(data.weights, ranks.rank, ranks.size)
    targets = shard(data.targets, ranks.rank, ranks.size)
    return replace(data, features=features, targets=targets, weights=weights)

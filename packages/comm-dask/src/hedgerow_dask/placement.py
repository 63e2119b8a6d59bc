"""Giving each rank an equal run of rows, or of columns, and moving it to the rank's worker."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, cycle
from typing import Any, TypeAlias

from hedgerow.interfaces import DataError

from .block_grid import BlockGrid, BlockSlice, persist_tables
from .blocks import cut, join
from .inputs import FitInputs
from .monitor import ClusterMonitor

#: One rank's share of the data: for each table, the block slices to join, band by band.
_Share: TypeAlias = dict[str, list[list[BlockSlice]]]


@dataclass(frozen=True)
class RankData:
    """The worker that one rank runs on, and that rank's share of every table."""

    worker: str
    futures: dict[str, Any]  #: the tables that are on the worker
    inputs: FitInputs  #: with the tables that the client has still to send


def place(monitor: ClusterMonitor, inputs: FitInputs, by: str, size: int | None) -> list[RankData]:
    """Split the tables among `size` ranks, and wait until each share is on its rank's worker.

    If `size` is None, there is one rank for each running worker. Shares of tables in the client's
    memory are sent later, with the `RankConfig`.
    """
    grids = persist_tables(monitor, inputs.tables)
    _check_shapes(grids, inputs, by)
    workers = monitor.running_workers()
    X = grids["X"]
    size = max(1, min(size or len(workers), X.n_rows if by == "row" else X.n_columns))
    shares = [_share_of_rank(grids, inputs, by, rank, size) for rank in range(size)]
    placed = [
        _move_to_worker(monitor, share, worker, inputs)
        for share, worker in zip(shares, _choose_workers(shares, workers), strict=True)
    ]
    futures = [future for own in placed for future in own.futures.values()]
    monitor.wait(futures)
    monitor.release_all_except(futures, (own.worker for own in placed))
    return placed


def _check_shapes(grids: Mapping[str, BlockGrid], inputs: FitInputs, by: str) -> None:
    X = grids["X"]
    for features, *others in inputs.sets:
        own = grids.get(features)
        if own is None or len(own.bands[0][0].shape) != 2 or own.n_columns == 0:
            raise DataError(f"{features} must be 2-D, with at least one column.")
        for name in others:
            if name in grids and grids[name].n_rows != own.n_rows:
                raise DataError(
                    f"{features} has {own.n_rows:,} rows, but {name} has {grids[name].n_rows:,}. "
                    "Rows are matched by position, in the order of the partitions."
                )
        if by == "column" and X.names and own.names:
            if missing := sorted(set(X.names) - set(own.names)):
                raise DataError(f"{features} lacks the column {missing[0]!r}.")
        elif by == "column" and own.n_columns != X.n_columns:
            raise DataError(f"{features} has {own.n_columns} columns, but X has {X.n_columns}.")


def _share_of_rank(
    grids: Mapping[str, BlockGrid], inputs: FitInputs, by: str, rank: int, size: int
) -> _Share:
    """The block slices that make up one rank's rows or columns of each table."""

    def own(length: int) -> range:
        return range(length * rank // size, length * (rank + 1) // size)

    X, features = grids["X"], {names[0] for names in inputs.sets}
    positions = own(X.n_columns)
    share = {}
    for name, grid in grids.items():
        rows = own(grid.n_rows) if by == "row" else range(grid.n_rows)
        columns: range | list[str] | None = None
        if by == "column" and name in features:
            names = X.names if grid.names else None
            columns = names[positions.start : positions.stop] if names else positions
        share[name] = grid.pieces(rows, columns)
    return share


def _choose_workers(shares: list[_Share], workers: list[str]) -> list[str]:
    """A worker for each rank: where possible, the one that already holds most of its features."""
    held: Counter[tuple[int, str | None]] = Counter()
    for rank, share in enumerate(shares):
        for piece in (piece for band in share["X"] for piece in band):
            held[rank, piece.block.holder] += piece.rows.stop - piece.rows.start
    chosen: dict[int, str] = {}
    free = dict.fromkeys(workers)
    for (rank, holder), _ in held.most_common():
        if rank not in chosen and holder in free:
            chosen[rank] = holder
            del free[holder]
    # With fewer workers than ranks, some take several.
    spare = chain(free, cycle(workers))
    return [chosen.get(rank) or next(spare) for rank in range(len(shares))]


def _move_to_worker(
    monitor: ClusterMonitor, share: _Share, worker: str, inputs: FitInputs
) -> RankData:
    """Slice each block where it is, and submit the tasks that join the slices on `worker`."""

    def cut_at_source(piece: BlockSlice) -> Any:
        # Only what the rank needs crosses the network, and that copy goes once it is joined.
        arguments = piece.block.data, piece.rows, piece.columns
        holder = piece.block.holder
        if holder is not None and piece.is_whole:
            return piece.block.data
        return cut(*arguments) if holder is None else monitor.submit(holder, cut, *arguments)

    futures, from_client = {}, {}
    for name, bands in share.items():
        pieces = [[cut_at_source(piece) for piece in band] for band in bands]
        if bands[0][0].block.holder is None:
            from_client[name] = join(pieces)
        else:
            futures[name] = monitor.submit(worker, join, pieces)
    return RankData(worker, futures, replace(inputs, tables=from_client))

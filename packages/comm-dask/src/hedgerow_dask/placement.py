"""Giving each rank an equal run of rows, or of columns, and moving it to the rank's worker."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, cycle
from typing import Any, Final, TypeAlias

from hedgerow.interfaces import DataError
from hedgerow.interfaces.cluster import FitInputs

from .block_grid import BlockGrid, BlockSlice, persist_tables
from .blocks import cut, join
from .monitor import ClusterMonitor
from .stowing import read_piece, stow

#: One rank's share of the data: for each table, its block slices, band by band.
_Share: TypeAlias = dict[str, list[list[BlockSlice]]]

#: What travels to one rank at once, unless a single block is larger. It is in memory meanwhile.
_BYTES_UNDER_WAY: Final = 2**24


@dataclass(frozen=True)
class RankData:
    """The worker that one rank runs on, and that rank's share of every table."""

    worker: str
    futures: dict[str, list[list[Any]]]  #: by table, its pieces on the worker, band by band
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
    workers = _choose_workers(shares, workers)
    moved = _move(monitor, shares, workers)
    placed = []
    for share, worker, own in zip(shares, workers, moved, strict=True):
        futures, from_client = {}, {}
        for name, bands in share.items():
            if bands[0][0].block.holder is None:
                pieces = [[cut(p.block.data, p.rows, p.columns) for p in band] for band in bands]
                from_client[name] = join(pieces)
            else:
                futures[name] = [[own[id(piece)] for piece in band] for band in bands]
        placed.append(RankData(worker, futures, replace(inputs, tables=from_client)))
    monitor.release_all_except([future for own in moved for future in own.values()], workers)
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
    """Return the block slices that make up one rank's rows or columns of each table."""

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
    """Choose each rank's worker: where possible, the one that holds most of its features."""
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


def _move(
    monitor: ClusterMonitor, shares: list[_Share], workers: list[str]
) -> list[dict[int, Any]]:
    """Bring each rank's pieces to its worker's disk, a few at a time.

    For each rank, return the future of each piece under the `id` of its `BlockSlice`.
    """
    moved: list[dict[int, Any]] = [{} for _ in shares]
    queues = [
        deque((p, len(band)) for bands in share.values() for band in bands for p in band)
        for share in shares
    ]
    # Under column split, all ranks would otherwise ask one worker for its first block at once.
    for rank, queue in enumerate(queues):
        queue.rotate(-len(queue) * rank // len(queues))
    while any(queues):
        in_memory, arrivals = [], []
        for queue, worker, own in zip(queues, workers, moved, strict=True):
            n_bytes = 0
            while queue and n_bytes < _BYTES_UNDER_WAY:
                piece, n_side_by_side = queue.popleft()
                block, own[id(piece)] = piece.block, piece.block.data
                if block.holder is None:
                    del own[id(piece)]
                elif block.holder != worker or not piece.is_whole:
                    # Cut where it is, so that only what the rank needs crosses the network.
                    arguments = block.data, piece.rows, piece.columns
                    in_memory.append(monitor.submit(block.holder, read_piece, *arguments))
                    own[id(piece)] = monitor.submit(worker, stow, in_memory[-1], n_side_by_side)
                    arrivals.append(own[id(piece)])
                    n_bytes += block.n_bytes
        monitor.wait(arrivals)
        monitor.release(in_memory)
    return moved

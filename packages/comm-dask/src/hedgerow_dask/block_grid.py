"""Where the blocks of each table are, and how many rows and columns they hold."""

from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import chain
from typing import Any
from uuid import uuid4

import dask.array as da
from dask.base import is_dask_collection
from dask.sizeof import sizeof
from distributed import futures_of

from hedgerow.interfaces import DataError
from hedgerow.interfaces.cluster import RankLostError

from . import internals
from .blocks import column_names, in_memory, overlaps, shape_of
from .monitor import ClusterMonitor, WorkerPausedError
from .stowing import StowedBlock, stow


@dataclass(frozen=True)
class BlockRef:
    """A reference to one chunk or partition of a table, with its location and measured shape."""

    data: Any  #: a future, or a table in the client's memory
    holder: str | None  #: the address of a worker that has it, or None for the client
    shape: tuple[int, ...]
    n_bytes: int = 0


@dataclass(frozen=True)
class BlockSlice:
    """The rows and columns of a block that one rank needs."""

    block: BlockRef
    rows: slice
    columns: slice | list[str] | None

    @property
    def is_whole(self) -> bool:
        has_all_columns = self.columns is None or self.columns == slice(0, _width(self.block))
        return has_all_columns and self.rows == slice(0, self.block.shape[0])


@dataclass(frozen=True)
class BlockGrid:
    """The blocks of one table, as a list of bands.

    A band is a run of rows: one block, or several side by side if the columns are chunked too.
    """

    bands: list[list[BlockRef]]
    names: list[str] | None  #: the column names, if all are text

    @property
    def n_rows(self) -> int:
        return sum(band[0].shape[0] for band in self.bands)

    @property
    def n_columns(self) -> int:
        return sum(_width(block) for block in self.bands[0])

    def pieces(self, rows: range, columns: range | list[str] | None) -> list[list[BlockSlice]]:
        """Return the block slices that cover the given rows and columns, band by band.

        `columns` are positions, names, or None for all.
        """
        heights = [band[0].shape[0] for band in self.bands]
        # A rank with no rows still needs a table that has the columns.
        spans = overlaps(heights, rows) or [(0, slice(0, 0))]
        return [list(_slice_band(self.bands[index], span, columns)) for index, span in spans]


def check_collection(name: str, table: Any) -> None:
    """Raise `DataError` unless `table` is a 1-D or 2-D Dask array, series or data frame."""
    # Look on the type, since a `Delayed` instance appears to have every attribute.
    if not isinstance(table, da.Array) and not hasattr(type(table), "divisions"):
        raise DataError(f"{name} must be a Dask array or data frame, not {type(table).__name__}.")
    if table.ndim not in (1, 2):
        raise DataError(f"{name} must be a table of rows and columns, not {table!r:.80}.")


def persist_tables(monitor: ClusterMonitor, tables: Mapping[str, Any]) -> dict[str, BlockGrid]:
    """Compute the Dask collections onto the workers' disks. Return the grid of every table."""
    lazy = {name: table for name, table in tables.items() if is_dask_collection(table)}
    futures = _persist(monitor, lazy)
    everything = [future for bands in futures.values() for band in bands for future in band]
    holders = monitor.ask(lambda: monitor.client.who_has(everything))
    if not all(holders.values()):
        raise RankLostError("A partition was lost with its worker.")
    # Declared chunk sizes may be unknown, or wrong.
    held: dict[str, list[Any]] = {}
    for future in everything:
        held.setdefault(min(holders[future.key]), []).append(future)
    found = monitor.results([monitor.submit(worker, _measure, held[worker]) for worker in held])
    sizes = dict(zip((f.key for f in chain(*held.values())), chain(*found), strict=True))

    grids = {}
    for name, table in tables.items():
        if name in lazy:
            bands = [
                [BlockRef(f, min(holders[f.key]), *sizes[f.key]) for f in band]
                for band in futures[name]
            ]
        else:
            table = in_memory(table)
            bands = [[BlockRef(table, None, shape_of(table))]]
        grids[name] = BlockGrid(_validated_bands(name, bands), column_names(table))
    return grids


def _measure(blocks: list[Any]) -> list[tuple[tuple[int, ...], int]]:
    """Return each block's shape and its size in bytes."""
    return [(shape_of(b), b.n_bytes if isinstance(b, StowedBlock) else sizeof(b)) for b in blocks]


def _persist(monitor: ClusterMonitor, lazy: Mapping[str, Any]) -> dict[str, list[list[Any]]]:
    """Persist the collections and wait for them. Return the futures of each, band by band."""
    for name, table in lazy.items():
        check_collection(name, table)
    futures: dict[str, list[list[Any]]] = {}
    # Blocks of an earlier attempt may be on a worker that this one must do without.
    label = uuid4().hex
    try:
        # X and y are optimised together, so that what they share is computed once: a shuffle that
        # ran twice could order their rows differently. Dask cannot do that across the two kinds.
        for is_array in (True, False):
            kind = {name: t for name, t in lazy.items() if isinstance(t, da.Array) == is_array}
            stowed = [_stowed(table, label) for table in kind.values()]
            persisted = monitor.client.persist(stowed, **monitor.preference()) if kind else []
            futures |= zip(kind, map(_futures_by_band, persisted), strict=True)
        everything = [future for bands in futures.values() for band in bands for future in band]
        monitor.wait(monitor.adopt(everything))
    except WorkerPausedError:
        raise
    except (CancelledError, RankLostError) as error:
        raise DataError(
            "Part of the data is lost and cannot be recomputed. Scattered data goes with its "
            "worker: load it again, or read it lazily, as `dask.dataframe.read_parquet` does. "
            f"Dask reported: {error}"
        ) from error
    return futures


def _stowed(table: Any, label: str) -> Any:
    """Return the collection with each block replaced by what `stow` makes of it."""
    meta = internals.no_rows(table)
    if isinstance(table, da.Array):
        return table.map_blocks(stow, (*table.numblocks, 1)[1], label, meta=meta)
    return table.map_partitions(stow, 1, label, meta=meta, enforce_metadata=False)


def _futures_by_band(persisted: Any) -> list[list[Any]]:
    ordered = sorted(futures_of(persisted), key=lambda future: future.key[1:])
    across = persisted.numblocks[1] if len(getattr(persisted, "numblocks", ())) == 2 else 1
    return [ordered[start : start + across] for start in range(0, len(ordered), across)]


def _validated_bands(name: str, bands: list[list[BlockRef]]) -> list[list[BlockRef]]:
    """Check that the blocks' shapes fit together. Drop empty bands, but keep at least one."""
    if any(len(block.shape) not in (1, 2) for band in bands for block in band):
        raise DataError(f"{name} must be a table of rows and columns.")
    bands = [band for band in bands if band[0].shape[0]] or bands[:1]
    layouts = {tuple(block.shape[1:] for block in band) for band in bands}
    if len(layouts) > 1 or any(len({block.shape[0] for block in band}) > 1 for band in bands):
        raise DataError(f"The partitions of {name} have shapes that do not fit together.")
    return bands


def _slice_band(
    band: list[BlockRef], rows: slice, columns: range | list[str] | None
) -> Iterator[BlockSlice]:
    if isinstance(columns, range):
        for index, span in overlaps([_width(block) for block in band], columns):
            yield BlockSlice(band[index], rows, span)
    else:
        yield from (BlockSlice(block, rows, columns) for block in band)


def _width(block: BlockRef) -> int:
    return block.shape[1] if len(block.shape) == 2 else 1

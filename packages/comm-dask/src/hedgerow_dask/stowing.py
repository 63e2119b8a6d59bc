"""Blocks that wait on their worker's disk, so that a rank can bin them a few rows at a time.

Dask's own spilling would not do: it loads all the inputs of a task before the task starts.
"""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Final

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker
from scipy import sparse

from hedgerow.interfaces import Batches, DataError

from .blocks import cut, join, overlaps
from .devices import DeviceBlock, movable, table_of

#: A run is the rows of a block that are read at once. A batch for the core has about one's bytes.
RUN_BYTES = 2**23

#: Each run costs time for every column.
_LEAST_RUN_ROWS: Final = 64


def stow(block: Any, n_side_by_side: int = 1, label: str = "") -> Any:
    """Move a block to disk, as a task. One on a GPU, or of an unknown kind, stays in memory.

    `label` only gives the task a key of its own.
    """
    is_on_host = isinstance(block, np.ndarray) or type(block).__module__.startswith("pandas")
    if sparse.issparse(block) and block.ndim == 2:
        block = block.tocsr()
    elif not is_on_host or block.ndim not in (1, 2):
        return movable(block)
    n_rows, n_bytes = block.shape[0], max(sizeof(block), getattr(block, "nbytes", 0), 1)
    step = max(n_rows * RUN_BYTES // (n_bytes * n_side_by_side), _LEAST_RUN_ROWS)
    edges = [*range(0, n_rows or 1, step), n_rows]
    runs = (pickle.dumps(cut(block, slice(*run), None), protocol=5) for run in pairwise(edges))
    return StowedBlock(get_worker().local_directory, block.shape, np.diff(edges).tolist(), runs)


class StowedBlock:
    """A file of pickled runs of rows, which lasts as long as this object."""

    def __init__(
        self, folder: str, shape: tuple[int, ...], heights: list[int], runs: Iterable[bytes]
    ) -> None:
        self.shape, self.heights = shape, heights
        # Dask may have copied the block from a worker on another machine.
        descriptor, name = tempfile.mkstemp(".block", dir=folder if os.path.isdir(folder) else None)
        self._path = Path(name)
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        try:
            with open(descriptor, "wb") as file:
                self._offsets = list(accumulate(map(file.write, runs), initial=0))
        except OSError as error:
            self._path.unlink()
            raise DataError(
                f"A worker cannot keep its share of the data in {self._path.parent}: "
                f"{error.strerror}. Start the workers with --local-directory on a larger disk."
            ) from None
        self.n_bytes = self._offsets[-1]

    def read(self, rows: slice, columns: slice | list[str] | None) -> Any:
        spans = overlaps(self.heights, range(rows.start, rows.stop)) or [(0, slice(0, 0))]
        return join([[cut(pickle.loads(self._run(at)), span, columns)] for at, span in spans])

    def __reduce__(self) -> tuple[Any, ...]:
        runs = [self._run(at) for at in range(len(self.heights))]
        return StowedBlock, (str(self._path.parent), self.shape, self.heights, runs)

    def _run(self, index: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            return file.read(self._offsets[index + 1] - self._offsets[index])


class StowedShare(Batches):
    """A rank's share of a table. Each inner list of blocks lies side by side."""

    def __init__(self, bands: list[list[StowedBlock]]) -> None:
        self._bands = bands
        widths = [block.shape[1] for block in bands[0] if len(block.shape) == 2]
        self.shape = (sum(band[0].shape[0] for band in bands), *[sum(widths)] * bool(widths))
        self.n_bytes = sum(block.n_bytes for band in bands for block in band)

    def __iter__(self) -> Iterator[Any]:
        held, n_bytes = [], 0
        for run, run_bytes in self._runs():
            held.append(run)
            if (n_bytes := n_bytes + run_bytes) >= RUN_BYTES // 2:
                yield join(held)
                held, n_bytes = [], 0
        if held:
            yield join(held)

    def joined(self) -> Any:
        return join([run for run, _ in self._runs()])

    def _runs(self) -> Iterator[tuple[list[Any], int]]:
        """Yield the side-by-side pieces of each run of rows, with roughly their bytes."""
        for band in self._bands:
            heights = max((block.heights for block in band), key=len)
            n_bytes = sum(block.n_bytes for block in band) // len(heights)
            for run in pairwise(accumulate(heights, initial=0)):
                yield [block.read(slice(*run), None) for block in band], n_bytes


def read_piece(block: Any, rows: slice, columns: slice | list[str] | None) -> Any:
    """Return some rows and columns of a block, stowed or not, in memory."""
    if isinstance(block, DeviceBlock):
        return block.cut(rows, columns)
    is_stowed = isinstance(block, StowedBlock)
    return block.read(rows, columns) if is_stowed else cut(block, rows, columns)


def as_share(bands: list[list[Any]]) -> Any:
    """Return a rank's pieces of a table, as the core takes them once they are `on_own_device`."""
    if all(isinstance(block, StowedBlock) for band in bands for block in band):
        return StowedShare(bands)
    return table_of([[read_piece(b, slice(0, b.shape[0]), None) for b in band] for band in bands])

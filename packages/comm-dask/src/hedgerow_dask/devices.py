"""Which GPU a worker takes, and blocks that are on a GPU."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import ArrayOps, DataError

from . import internals
from .blocks import cut, join

_VISIBLE: Final = "CUDA_VISIBLE_DEVICES"


def local_rank_of(worker: Any) -> int:
    """Return a worker's position among those on its machine that are shown the same GPUs.

    A back end picks its device by this, so a worker has the same one in fits and in predictions,
    and fits on different workers do not share any. dask-cuda shows each worker all the GPUs with
    its own in front, so there every position is 0.
    """

    async def count_earlier() -> int:
        earlier = earlier_neighbours(worker.address, await internals.worker_addresses(worker))
        if "," not in (visible := os.environ.get(_VISIBLE, "")):
            return len(earlier)
        others = await internals.environment_values(worker, earlier, _VISIBLE)
        return list(others.values()).count(visible)

    return asyncio.run_coroutine_threadsafe(count_earlier(), internals.event_loop(worker)).result()


def earlier_neighbours(worker: str, workers: Iterable[str]) -> list[str]:
    """Return the addresses on a worker's machine that sort before its own."""
    return [other for other in workers if other < worker and _machine(other) == _machine(worker)]


def _machine(address: str) -> str:
    """Return the host of ``tcp://host:port``, or of an in-process worker's ``host/pid/n``."""
    place = address.partition("://")[2]
    return place.partition("/")[0] if "/" in place else place.rpartition(":")[0]


class DeviceBlock:
    """A block that stays on its GPU, and goes through host memory if Dask moves or spills it.

    Dask would move a bare CuPy array with rmm or numba.cuda, onto the receiver's first GPU.
    """

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape

    def cut(self, rows: slice, columns: slice | list[str] | None) -> "DeviceBlock":
        return DeviceBlock(cut(self.array, rows, columns))

    def __sizeof__(self) -> int:
        return int(self.array.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceBlock, (to_host(self.array),)


@dataclass(frozen=True)
class DeviceShare:
    """Blocks of which some are `DeviceBlock`s. Each inner list lies side by side."""

    bands: list[list[Any]]

    def joined_on(self, ops: ArrayOps) -> Any:
        if ops.xp is np:
            raise DataError(
                "A Dask array has its chunks on a device, and this back end works on the host. "
                "Use backend='gpu', or copy the chunks to the host."
            )
        arrays = ([b.array if isinstance(b, DeviceBlock) else b for b in own] for own in self.bands)
        return join([list(map(ops.to_device, band)) for band in arrays])


def table_of(bands: list[list[Any]]) -> Any:
    """Return the blocks as one table, or as a `DeviceShare` if joining them needs a device."""
    has_device_block = any(isinstance(block, DeviceBlock) for band in bands for block in band)
    return DeviceShare(bands) if has_device_block else join(bands)


def on_own_device(table: Any, ops: ArrayOps) -> Any:
    """Join a `DeviceShare` on this rank's device. Any other table is returned as it is."""
    return table.joined_on(ops) if isinstance(table, DeviceShare) else table


def movable(block: Any) -> Any:
    """Return a `DeviceBlock` for an array on a GPU. Any other block stays as it is."""
    return DeviceBlock(block) if _is_device_array(block) else block


def to_host(block: Any) -> Any:
    return block.get() if _is_device_array(block) else block


def _is_device_array(block: Any) -> bool:
    return hasattr(type(block), "__cuda_array_interface__") and not hasattr(block, "iloc")

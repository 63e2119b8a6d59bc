"""Which GPU a worker takes, and blocks that are on a GPU."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.interfaces import ArrayOps, DataError

from .blocks import cut, join


def local_rank_of(worker: str, workers: Iterable[str]) -> int:
    """Return a worker's position among all the workers on its machine, from their addresses.

    A back end picks its device by this, so a worker has the same one in fits and in predictions,
    and fits on different workers do not share any.
    """
    return sum(other < worker and _machine(other) == _machine(worker) for other in workers)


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

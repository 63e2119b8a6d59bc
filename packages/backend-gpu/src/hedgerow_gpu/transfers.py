"""Copies between the host and a device, by way of pinned memory where that is faster."""

from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import SUM, Array, HostArray

from .device import Device

#: A large array goes up in pieces of this size, since pinning memory is slower than copying it.
PIECE_BYTES = 2**23

#: One thread cannot copy into pinned memory as fast as the bus takes it away.
_MAX_COPIERS: Final = 8

#: CuPy keeps pinned memory for reuse, and the system cannot page it out.
_MOST_PINNED_BYTES: Final = 2**28


def upload(device: Device, array: HostArray, n_threads: int) -> Array:
    """Return a C-contiguous copy of a host array with any strides."""
    if array.nbytes <= PIECE_BYTES:
        return device.put(array)
    result = device.empty(array.shape, array.dtype)
    piece_rows = max(1, PIECE_BYTES * len(array) // array.nbytes)
    starts = range(0, len(array), piece_rows)
    n_threads = min(n_threads, _MAX_COPIERS, len(starts))

    def copy_pieces(thread: int) -> None:
        staging = _pinned(device, (piece_rows, *array.shape[1:]), array.dtype)
        for start in starts[thread::n_threads]:
            piece = array[start : start + piece_rows]
            staging[: len(piece)] = piece
            result[start : start + len(piece)].set(staging[: len(piece)])
            device.synchronize()

    # The copiers may be on another stream, and queued work may still use the memory of `result`.
    device.synchronize()
    with ThreadPoolExecutor(n_threads, thread_name_prefix="hedgerow-upload") as threads:
        list(threads.map(lambda thread: device.call(copy_pieces, thread), range(n_threads)))
    return result


def download(device: Device, array: Array) -> HostArray:
    """Copy to the host. Histograms go to reusable pinned memory; results for the user do not."""
    pinned = array.dtype == SUM and 2**16 <= array.nbytes <= _MOST_PINNED_BYTES
    result: HostArray = device.call(
        array.get, out=_pinned(device, array.shape, array.dtype) if pinned else None
    )
    return result


def _pinned(device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> HostArray:
    memory = device.call(device.cupy.cuda.alloc_pinned_memory, prod(shape) * dtype.itemsize)
    return np.frombuffer(memory, dtype, prod(shape)).reshape(shape)

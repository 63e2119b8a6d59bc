"""`ArrayOps` on CuPy's arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, HostArray

from .device import Device
from .transfers import download, upload

#: A row-wise function sees about this many cells at once, which bounds its float64 temporaries.
BLOCK_CELLS = 2**24

_EXACT_CASTS: Final[dict[tuple[np.dtype[Any], np.dtype[Any]], str]] = {
    (np.dtype(np.float32), np.dtype(np.float64)): "widen_all",
    (np.dtype(np.float64), np.dtype(np.float32)): "narrow_all",
}


class Namespace:
    """CuPy on one device, with casts that keep float32 subnormals.

    CuPy's own kernels read and write those as zero, so the core widens a float32 array before it
    compares it or calculates with it.
    """

    def __init__(self, device: Device) -> None:
        self._device = device

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._device.cupy, name)
        is_function = callable(member) and not isinstance(member, type)
        return partial(self._device.call, member) if is_function else member

    def astype(self, array: Array, dtype: Any, /, *, copy: bool = True) -> Array:
        if kernel := _EXACT_CASTS.get((array.dtype, np.dtype(dtype))):
            return _elementwise(self._device, kernel, array, dtype)
        return self._device.call(array.astype, dtype, copy=copy)


class GpuOps(ArrayOps):
    def __init__(self, device: Device, n_threads: int) -> None:
        self.device = device
        self.xp = Namespace(device)
        self._n_threads = n_threads

    def to_device(self, array: Array) -> Array:
        if isinstance(array, np.ndarray | np.generic):
            return upload(self.device, np.asarray(array), self._n_threads)
        if not hasattr(array, "__cuda_array_interface__"):
            array = self.xp.from_dlpack(array)
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> HostArray:
        return array if isinstance(array, np.ndarray) else download(self.device, array)

    def exp(self, values: Array) -> Array:
        return _elementwise(self.device, "exp_all", values, np.float64)

    def log(self, values: Array) -> Array:
        return _elementwise(self.device, "log_all", values, np.float64)

    def map_rows(self, function: Callable[..., Array], *arrays: Array | None) -> Array:
        first: Array = arrays[0]
        n_rows = first.shape[0]
        if first.size <= BLOCK_CELLS:
            return self.xp.ascontiguousarray(self.device.call(function, *arrays))
        result: Array = None
        step = max(1, BLOCK_CELLS * n_rows // first.size)
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            block = self.device.call(function, *(a if a is None else a[rows] for a in arrays))
            if result is None:
                result = self.device.empty((n_rows, *block.shape[1:]), block.dtype)
            result[rows] = block
        return result


def _elementwise(device: Device, kernel: str, values: Array, dtype: Any) -> Array:
    results = device.empty(values.shape, dtype)
    values = device.call(device.cupy.ascontiguousarray, values)
    device.kernel("elementwise", kernel).stride(values.size, values, values.size, results)
    return results

"""A stand-in for the part of CuPy that the back end and the core use, on an imagined machine."""

import threading
from functools import partial
from types import SimpleNamespace

import numpy as np

from .arrays import DeviceArray, allocate, computing, counts, moving
from .compiling import CompileException
from .modules import RawModule

#: On the small device, little data fills the grid and takes several tiles.
SMALL = {
    "name": b"stand-in",
    "totalGlobalMem": 2**33,
    "multiProcessorCount": 1,
    "sharedMemPerBlockOptin": 64 * 1024,
}
H100 = {
    "name": b"stand-in for an H100",
    "totalGlobalMem": 80 * 2**30,
    "multiProcessorCount": 132,
    "sharedMemPerBlockOptin": 227 * 1024,
}

MOVING = (
    "repeat stack ascontiguousarray broadcast_to concat ones_like reshape take where zeros_like"
)
COMPUTING = (
    "bincount count_nonzero nanmax nanmin rint sign sort square "
    "all any argmax argsort ceil clip cumulative_sum isfinite isinf isnan max searchsorted sqrt sum"
)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class Gpu:
    def __init__(self, index, current_index):
        self.id, self.is_current = index, lambda: current_index() == index


class StandInCupy:
    """If `checked`, its kernels are watched for races, bounds and undefined behaviour."""

    __version__ = "14.2.0"
    ndarray = DeviceArray
    bool = np.bool
    float32, float64, int32, int64 = np.float32, np.float64, np.int32, np.int64

    def __init__(
        self,
        n_devices=1,
        driver_version=13000,
        largest_allocation=2**32,
        model=SMALL,
        checked=False,
    ):
        self._n_devices, self._model, self._is_checked = n_devices, model, checked
        self._largest_allocation = largest_allocation
        self._thread = threading.local()
        self.RawModule = partial(RawModule, self)
        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: driver_version,
            runtimeGetVersion=lambda: 13020,
            getDeviceCount=self._count_devices,
            getDevice=lambda: getattr(self._thread, "device", 0),
            setDevice=lambda index: setattr(self._thread, "device", index),
            getDeviceProperties=lambda index: model,
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=SimpleNamespace(CUDADriverError=CUDARuntimeError),
            nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
            compiler=SimpleNamespace(CompileException=CompileException),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            alloc_pinned_memory=bytearray,
            get_current_stream=lambda: SimpleNamespace(ptr=0, synchronize=_wait),
        )
        for wrap, names in ((moving, MOVING), (computing, COMPUTING)):
            vars(self).update({name: wrap(getattr(np, name)) for name in names.split()})

    def nonzero(self, array):
        _wait()
        return (computing(np.flatnonzero)(array),)

    def unique_values(self, array):
        _wait()
        return computing(np.unique)(array, equal_nan=False)

    def empty(self, shape, dtype):
        self._check_size(shape, dtype)
        current = self.cuda.runtime.getDevice
        return allocate(shape, dtype, Gpu(current(), current))

    def arange(self, *bounds, dtype=None):
        current = self.cuda.runtime.getDevice
        counts["array operations"] += 1
        return DeviceArray(np.arange(*bounds, dtype=dtype), Gpu(current(), current))

    def zeros(self, shape, dtype):
        result = self.empty(shape, dtype)
        result.fill(0)
        return result

    def asarray(self, array, *, copy=None):
        if isinstance(array, DeviceArray) and array.device.is_current():
            return array.copy() if copy else array
        result = self.empty(array.shape, array.dtype)
        result.set(array._values if isinstance(array, DeviceArray) else array)
        return result

    def _check_size(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > self._largest_allocation:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")

    def _count_devices(self):
        if self._n_devices == 0:
            raise CUDARuntimeError(100)
        return self._n_devices


def _wait():
    counts["synchronisations"] += 1

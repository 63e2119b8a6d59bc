"""A stand-in for the part of CuPy that the back end and the core use, on an imagined machine."""

import threading
from types import SimpleNamespace

import numpy as np

from .arrays import DeviceArray, allocate, computing, moving
from .modules import CompileException, RawModule

MOVING = (
    "repeat stack ascontiguousarray broadcast_to concat ones_like reshape take where zeros_like"
)
COMPUTING = (
    "rint sign sort square "
    "all any argmax argsort ceil clip cumulative_sum isfinite isinf isnan max searchsorted sqrt sum"
)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class StandInCupy:
    __version__ = "14.2.0"
    ndarray = DeviceArray
    RawModule = RawModule
    float32, float64, int32, int64 = np.float32, np.float64, np.int32, np.int64

    def __init__(self, n_devices=1, driver_version=13000, largest_allocation=2**32):
        self._n_devices = n_devices
        self._largest_allocation = largest_allocation
        self._thread = threading.local()
        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: driver_version,
            runtimeGetVersion=lambda: 13020,
            getDeviceCount=self._count_devices,
            getDevice=lambda: getattr(self._thread, "device", 0),
            setDevice=lambda index: setattr(self._thread, "device", index),
            getDeviceProperties=lambda index: {
                "name": b"stand-in",
                "totalGlobalMem": 2**33,
                "multiProcessorCount": 1,
                "sharedMemPerBlockOptin": 64 * 1024,
            },
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=SimpleNamespace(CUDADriverError=CUDARuntimeError),
            nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
            compiler=SimpleNamespace(CompileException=CompileException),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            alloc_pinned_memory=bytearray,
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        )
        for wrap, names in ((moving, MOVING), (computing, COMPUTING)):
            vars(self).update({name: wrap(getattr(np, name)) for name in names.split()})
        self.nonzero = lambda array: (computing(np.flatnonzero)(array),)
        self.unique_values = computing(lambda values: np.unique(values, equal_nan=False))

    def empty(self, shape, dtype):
        self._check_size(shape, dtype)
        return allocate(shape, dtype)

    def zeros(self, shape, dtype):
        self._check_size(shape, dtype)
        return allocate(shape, dtype, 0)

    def asarray(self, array):
        if isinstance(array, DeviceArray):
            return array
        result = self.empty(array.shape, array.dtype)
        result.set(array)
        return result

    def _check_size(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > self._largest_allocation:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")

    def _count_devices(self):
        if self._n_devices == 0:
            raise CUDARuntimeError(100)
        return self._n_devices

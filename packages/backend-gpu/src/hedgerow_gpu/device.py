"""One GPU: its memory, and its kernels with checked arguments."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, Final, TypeVar

import numpy as np

from hedgerow.interfaces import Array, HostArray

from .driver import INSTALL, usable_cupy
from .errors import CupyError, DeviceMemoryError
from .sources import OPTIONS, SWEEP_THREADS, Parameter, Variant, kernels_in, source_of

T = TypeVar("T")

WARP: Final = 32

#: More shared memory than this must be asked for, kernel by kernel.
_PLAIN_SHARED_BYTES: Final = 48 * 1024

#: Blocks for each multiprocessor in a kernel that strides over its work.
_STRIDING_BLOCKS: Final = 8

_NULL: Final = np.uint64(0)


def open_device(local_rank: int = 0) -> "Device":
    """Return a local rank's GPU, round-robin. Rank 0 keeps the current one."""
    cupy = usable_cupy()
    runtime = cupy.cuda.runtime
    return _device(
        cupy, local_rank % runtime.getDeviceCount() if local_rank else runtime.getDevice()
    )


@cache
def _device(cupy: Any, index: int) -> "Device":
    device = Device(cupy, index)
    device.call(_try_compiling, device)
    return device


def _try_compiling(device: "Device") -> None:
    """Run a kernel of ours and one of CuPy's, so that what they lack is named before any work."""
    cupy, wide = device.cupy, device.empty(1, np.float64)
    try:
        device.kernel("elementwise", "widen_all").stride(1, device.put([1.5], np.float32), 1, wide)
        (found,) = (wide + wide).tolist()
    except (CupyError, DeviceMemoryError):
        raise
    except (RuntimeError, OSError, cupy.cuda.compiler.CompileException) as error:
        raise CupyError(
            f"CuPy cannot compile and run a kernel on the {device.name}: {str(error).strip()}\n"
            f"It needs NVRTC and the CUDA runtime's headers. Run {INSTALL}."
        ) from error
    if found != 3.0:
        raise CupyError(f"A trial kernel on the {device.name} gave {found} for 1.5 + 1.5.")


def ceil_div(total: Any, size: Any) -> Any:
    return -(-total // size)


class Device:
    """One GPU, with its allocations and kernels. All work goes on CuPy's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy = cupy
        self.index = index
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.memory_bytes: int = properties["totalGlobalMem"]
        self.n_multiprocessors: int = properties["multiProcessorCount"]
        #: The most shared memory that one block may have.
        self.shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self._kernels: dict[tuple[str, Variant], dict[str, Kernel]] = {}

    def call(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Run CuPy work here, and leave this the thread's current device.

        The core applies operators to the results, and CuPy runs those on the current device.
        """
        try:
            self.cupy.cuda.runtime.setDevice(self.index)
            return function(*arguments, **keywords)
        except self.cupy.cuda.memory.OutOfMemoryError as error:
            raise self._out_of_memory(error) from None
        except (
            self.cupy.cuda.runtime.CUDARuntimeError,
            self.cupy.cuda.driver.CUDADriverError,
        ) as e:
            # Both libraries give this number to a failure to allocate, as for a new context.
            if e.status == 2:
                raise self._out_of_memory(e) from None
            raise

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.call(self.cupy.empty, shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.call(self.cupy.zeros, shape, dtype)

    def put(self, array: Any, dtype: Any = None) -> Array:
        """Return a C-contiguous copy of a small host array. It does not wait for the device."""
        return self.call(self.cupy.asarray, np.asarray(array, dtype, order="C"))

    def put_together(self, *arrays: HostArray | None) -> list[Array]:
        """Copy all the arrays that are not None to the device in one transfer."""
        given = [np.ascontiguousarray(array) for array in arrays if array is not None]
        starts = [0, *accumulate(8 * ceil_div(array.nbytes, 8) for array in given)]
        packed = np.zeros(starts.pop(), np.uint8)
        for start, array in zip(starts, given, strict=True):
            packed[start : start + array.nbytes] = array.reshape(-1).view(np.uint8)
        memory = self.put(packed)
        copies = (
            memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
            for start, array in zip(starts, given, strict=True)
        )
        return [None if array is None else next(copies) for array in arrays]

    def synchronize(self) -> None:
        self.call(lambda: self.cupy.cuda.get_current_stream().synchronize())

    def kernel(self, program: str, name: str, **variant: np.dtype[Any] | bool) -> "Kernel":
        """Return a kernel of ``cuda/<program>.cu``, which CuPy compiles once and caches."""
        key = program, tuple(variant.items())
        if key not in self._kernels:
            self._kernels[key] = self.call(self._compile, *key)
        return self._kernels[key][name]

    def _compile(self, program: str, variant: Variant) -> dict[str, "Kernel"]:
        source = source_of(program, variant)
        module = self.cupy.RawModule(code=source, options=OPTIONS)
        try:
            return {
                name: Kernel(self, name, module.get_function(name), parameters)
                for name, parameters in kernels_in(source, variant).items()
            }
        except self.cupy.cuda.compiler.CompileException as error:
            version = ".".join(map(str, self.cupy.cuda.nvrtc.getVersion()))
            raise CupyError(
                f"NVRTC {version} cannot compile {program}.cu for the {self.name}. CUDA 13 needs "
                "compute capability 7.5 or more, and a new GPU needs a new NVRTC: install the "
                f"extra of hedgerow-gpu, cuda12 or cuda13, that suits it.\n{error}"
            ) from error

    def _out_of_memory(self, error: Exception) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"GPU {self.index} ({self.name}, {self.memory_bytes / 2**30:.1f} GiB) has too little "
            f"free memory. {str(error).rstrip('.')}. Free what else is on it, pass float32 or "
            "fewer rows, spread the data over more GPUs, or use backend='cpu', which gives the "
            "same model."
        )


class Kernel:
    """A compiled kernel. CUDA takes any bytes as arguments, so this checks them by the source."""

    def __init__(self, device: Device, name: str, function: Any, parameters: list[Parameter]):
        self._device = device
        self.name = name
        self._function = function
        self._parameters = parameters

    def launch(
        self, blocks: int | tuple[int, int], threads: int, *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Launch the kernel, unless there are no blocks. An argument of None is a null pointer."""
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        if 0 in grid:
            return
        checked = tuple(
            self._check(*pair) for pair in zip(self._parameters, arguments, strict=True)
        )
        self._device.call(self._start, grid, threads, checked, shared_bytes)

    def stride(self, n_items: int, *arguments: Any) -> None:
        """Launch a kernel whose grid strides over this many items."""
        self.launch(self._enough(ceil_div(n_items, SWEEP_THREADS)), SWEEP_THREADS, *arguments)

    def by_warps(self, n_warps: int, *arguments: Any, n_trees: int = 1) -> None:
        """Launch a kernel whose warps each take one item, with that many for each tree."""
        threads = min(WARP * n_warps, SWEEP_THREADS)
        self.launch((ceil_div(WARP * n_warps, SWEEP_THREADS), n_trees), threads, *arguments)

    def sweep(self, shape: tuple[int, int], *arguments: Any, shared_bytes: int = 0) -> None:
        """Launch a kernel that makes a `Sweep` of (rows, columns)."""
        n_rows, n_columns = shape
        if n_columns:
            height = SWEEP_THREADS // min(n_columns, SWEEP_THREADS)
            grid = self._enough(ceil_div(n_rows, height)), ceil_div(n_columns, SWEEP_THREADS)
            self.launch(grid, SWEEP_THREADS, *arguments, shared_bytes=shared_bytes)

    def _enough(self, blocks: int) -> int:
        return min(blocks, _STRIDING_BLOCKS * self._device.n_multiprocessors)

    def _start(
        self, grid: tuple[int, ...], threads: int, arguments: tuple[Any, ...], shared_bytes: int
    ) -> None:
        if shared_bytes > _PLAIN_SHARED_BYTES:
            self._function.max_dynamic_shared_size_bytes = self._device.shared_bytes
        self._function(grid, (threads,), arguments, shared_mem=shared_bytes)

    def _check(self, parameter: Parameter, value: Any) -> Any:
        if not parameter.is_array:
            return parameter.dtype.type(value)
        if value is None:
            return _NULL
        if not isinstance(value, self._device.cupy.ndarray):
            fault = f"on the device, not a {type(value).__name__}"
        elif value.dtype != parameter.dtype:
            fault = f"{parameter.dtype}, not {value.dtype}"
        elif not (parameter.is_strided or value.flags.c_contiguous):
            fault = "C-contiguous"
        else:
            return value
        raise TypeError(f"The array {parameter.name} of the kernel {self.name} must be {fault}.")

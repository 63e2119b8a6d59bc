"""Finding out whether CuPy can reach a GPU, without creating a context on it."""

import os
from importlib import import_module
from typing import Any, Final

from .errors import CupyError, NoDeviceError, NoDriverError

#: The first CuPy with `cumulative_sum`, which `approx`, weighted quantiles and `auc` call.
_OLDEST_CUPY: Final = (14, 2)

_CUDA_ERROR_NO_DEVICE: Final = 100
_OR_CPU: Final = "or train with backend='cpu', which gives the same model."
INSTALL: Final = (
    "`pip install './packages/backend-gpu[cuda12]'` or "
    "`pip install './packages/backend-gpu[cuda13]'` in Hedgerow's checkout, "
    "whichever CUDA version `nvidia-smi` shows"
)


def import_cupy() -> Any:
    return import_module("cupy")


def usable_cupy() -> Any:
    """Return the CuPy module, if it can compile kernels and there is a device to run them."""
    try:
        cupy = import_cupy()
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise CupyError(f"CuPy is not installed. Run {INSTALL}.") from None
        raise CupyError(
            f"CuPy does not load: {str(error).strip()}\nUninstall it, and run {INSTALL}."
        ) from error
    if tuple(map(int, cupy.__version__.split(".")[:2])) < _OLDEST_CUPY:
        oldest = ".".join(map(str, _OLDEST_CUPY))
        raise CupyError(f"CuPy {cupy.__version__} is older than {oldest}. Run {INSTALL}.")
    _check_driver(cupy.cuda.runtime)
    _check_device(cupy.cuda.runtime)
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        raise CupyError(f"CuPy cannot load the compiler NVRTC: {error}\nRun {INSTALL}.") from error
    return cupy


def _check_driver(runtime: Any) -> None:
    # Versions are 1000 * major + 10 * minor, and a driver runs any minor version of its major.
    supported, needed = runtime.driverGetVersion() // 1000, runtime.runtimeGetVersion() // 1000
    if supported == 0:
        raise NoDriverError(
            "No NVIDIA driver was found. Install one (in a container, pass the GPU through, as "
            f"`docker run --gpus all` does), {_OR_CPU}"
        )
    if supported < needed:
        swap = (
            f"uninstall cupy-cuda{needed}x and, in Hedgerow's checkout, run "
            f"`pip install './packages/backend-gpu[cuda{supported}]'`"
        )
        raise CupyError(
            f"This CuPy is built for CUDA {needed}, but the driver supports only CUDA {supported}. "
            f"Upgrade the driver{f', or {swap}' if supported >= 12 else ''}."
        )


def _check_device(runtime: Any) -> None:
    try:
        if runtime.getDeviceCount() > 0:
            return
    except runtime.CUDARuntimeError as error:
        if error.status != _CUDA_ERROR_NO_DEVICE:
            raise NoDriverError(
                f"The NVIDIA driver does not start: {error}. Check that `nvidia-smi` works and "
                f"that this process was not forked from one that had used the GPU, {_OR_CPU}"
            ) from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hint = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
    raise NoDeviceError(
        f"The NVIDIA driver shows no GPU.{hint} Choose one that `nvidia-smi -L` lists, {_OR_CPU}"
    )

"""How every kernel is compiled."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

import numba

from hedgerow.interfaces import bins, numerics, splits, trees

from ..disk_cache import DiskCache
from ..interrupts import uninterrupted

#: Unsigned indices spare each array access numba's check for a negative index.
unsigned: Final[Callable[[Any], Any]] = numba.uint64
signed: Final[Callable[[Any], Any]] = numba.int64

_INTERFACES = b"".join(
    Path(module.__file__ or "").read_bytes() for module in (bins, numerics, splits, trees)
)

# Kernels allocate nothing, so they can do without reference counts on every array that they slice.
_OPTIONS: Final = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile for calls from Python: on first use, without fastmath, and cached on disk."""
    function.__qualname__ += "_" + _digest(function.__module__.rpartition(".")[2])
    compiled: Any = numba.njit(**_OPTIONS)(function)
    compiled.compile = uninterrupted()(compiled.compile)
    # With no folder to write to, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = DiskCache(function)
    return compiled  # type: ignore[no-any-return]


@cache
def _digest(module: str) -> str:
    """A hash of a kernel's file and its imports, since numba's cache watches only the file."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = "".join(map(_digest, re.findall(r"^from \.(\w+) import", source, re.M)))
    return sha256((source + imported).encode() + _INTERFACES).hexdigest()[:8]


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile for calls from kernels."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `part`, for the body of a hot loop, where a call would copy every array's fields."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return numba.njit(**options)(function)  # type: ignore[no-any-return]


def fixed_if_narrow(n_columns: int) -> tuple[int, ...]:
    """A tuple whose length a kernel knows when it compiles, or an empty one for any width.

    A loop over one or two columns costs more than its body unless it is unrolled.
    """
    return (0,) * n_columns if n_columns <= 2 else ()

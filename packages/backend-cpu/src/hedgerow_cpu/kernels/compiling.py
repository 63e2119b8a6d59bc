"""How every kernel is compiled."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, Final

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.types import unliteral

from ..announcing import announce_compiling
from ..interrupts import uninterrupted
from ..linking import linked as linked
from .digests import digest_of

#: Unsigned indices spare each array access numba's check for a negative index.
unsigned: Final[Callable[[Any], Any]] = numba.uint64
signed: Final[Callable[[Any], Any]] = numba.int64

# Kernels allocate nothing, so they can do without reference counts on every array that they slice.
_OPTIONS: Final = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# A child that was forked while another thread compiled would wait for that thread for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

announce_compiling()

# It uses numba's private parts. If those have moved, each process compiles for itself.
_disk_cache = None
with suppress(ImportError):
    _disk_cache = import_module("..disk_cache", __package__)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would add a tenth to the compiler's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def kernel(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    """Compile for calls from Python: on first use, without fastmath, and cached on disk."""
    function.__qualname__ += "_" + digest_of(function.__module__.rpartition(".")[2])
    compiled: Any = numba.njit(**_OPTIONS | options)(function)
    if _disk_cache:
        compiled._cache = _disk_cache.DiskCache(function)
        compiled.compile = _disk_cache.for_chosen_processor()(compiled.compile)
    compiled.compile = uninterrupted()(_uncollected()(compiled.compile))
    return compiled  # type: ignore[no-any-return]


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that `team.call` reaches by its address, so that it is compiled once."""
    return kernel(function, no_cfunc_wrapper=False)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a large function once, with its own cache file, for all the kernels that call it."""
    return linked(kernel(function, no_cpython_wrapper=True))


def part(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    """Compile a function that only kernels call. Each of them gets a copy of its code."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    template = compiled.get_call_template
    # numba would compile it again for each constant that it is given.
    compiled.get_call_template = lambda types, named: template(tuple(map(unliteral, types)), named)
    return compiled  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile the body of a hot loop inline, since a call would copy every array's fields."""
    return part(function, forceinline=True)


def expanded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Paste a function into its caller's source, so that unlike a `part` it can return a view."""
    return numba.njit(inline="always", **_OPTIONS)(function)  # type: ignore[no-any-return]


def fixed_if_narrow(n_columns: int) -> tuple[int, ...]:
    """Return a tuple whose length is a narrow width, or an empty one for any other width.

    A loop over one or two columns costs more than its body unless it is unrolled.
    """
    return (0,) * n_columns if n_columns <= 2 else ()

"""Aligned arrays and per-thread working memory for the kernels, which allocate nothing."""

import math
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Final, TypeVar

import numpy as np

from hedgerow.interfaces import HostArray

T = TypeVar("T")

#: Buffers kept per thread. Blocks of features differ in size, and a thread alternates between them.
_SIZES_KEPT: Final = 4


class Scratch(threading.local):
    """Memory that each thread keeps between calls."""

    def __init__(self) -> None:
        self._kept = lru_cache(_SIZES_KEPT)(lambda make, *sizes: make(*sizes))

    def get(self, make: Callable[..., T], *sizes: Hashable) -> T:
        """Return this thread's cached ``make(*sizes)``, with the contents that it last left."""
        return self._kept(make, *sizes)  # type: ignore[no-any-return]


def aligned_empty(shape: int | tuple[int, ...], dtype: Any) -> HostArray:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> HostArray:
    return _aligned(np.zeros, shape, dtype)


def odd_lines(length: int) -> int:
    """Pad a row of 8-byte words to an odd number of cache lines, with one line to spare.

    Rows of such a length evict each other from the cache less.
    """
    return -(-length // 16) * 16 + 8


def read_only_flat(array: HostArray) -> HostArray:
    """Return a flat, read-only view, so that numba compiles once for any kind of input."""
    flat = array.ravel().view()
    flat.flags.writeable = False
    return flat


def as_if_writable(array: HostArray) -> HostArray:
    """Disguise a read-only array as writable, to spare a compilation. No kernel may write it."""
    if array.flags.writeable:
        return array
    facts = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=facts, owner=array))


def _aligned(make: Callable[..., HostArray], shape: int | tuple[int, ...], dtype: Any) -> HostArray:
    size = shape if isinstance(shape, int) else math.prod(shape)
    spare = make(size + 64, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size].reshape(shape)

"""Letting a worker's allocator keep freed memory while a rank trains.

Dask's nanny sets ``MALLOC_TRIM_THRESHOLD_`` so that idle workers shrink. glibc then maps every
array of over 128 KiB afresh, and the page faults of a round's temporaries can double its time.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

#: The `mallopt` parameters M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, from glibc's `malloc.h`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3

#: glibc's initial mmap threshold, and the highest that its dynamic adjustment reaches.
_DEFAULT_MMAP_BYTES: Final = 2**17
_MAX_MMAP_BYTES: Final = 2**25

_lock = threading.Lock()
_ranks_training = 0


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from returning freed memory to the system while a rank trains.

    The worker's own thresholds are restored when the last rank in its process ends.
    """
    trim_bytes = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim_bytes.isdecimal() or "MALLOC_MMAP_THRESHOLD_" in os.environ or not _has_glibc():
        yield
        return
    _update_allocator(1, int(trim_bytes))
    try:
        yield
    finally:
        _update_allocator(-1, int(trim_bytes))


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def _update_allocator(change: int, trim_bytes: int) -> None:
    """Add `change` to the count of training ranks, and set glibc's thresholds to match."""
    global _ranks_training
    libc = ctypes.CDLL(None)
    with _lock:
        _ranks_training += change
        libc.mallopt(_MMAP_THRESHOLD, _MAX_MMAP_BYTES if _ranks_training else _DEFAULT_MMAP_BYTES)
        libc.mallopt(_TRIM_THRESHOLD, 2 * _MAX_MMAP_BYTES if _ranks_training else trim_bytes)
        if not _ranks_training:
            libc.malloc_trim(0)

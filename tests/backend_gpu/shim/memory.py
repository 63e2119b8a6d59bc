"""Memory that ends at an unreadable page, so that a kernel which runs past it is stopped."""

import ctypes
import mmap
import weakref
from collections import defaultdict

import numpy as np

GARBAGE = 0xA5

#: Before each array. The unreadable page on that side is further away.
_GUARD = bytes([GARBAGE]) * 256

#: Mapping is slow, so small mappings are used again.
_MOST_REUSED_BYTES = 2**22

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_unused = defaultdict(list)
_guards = {}


def guarded_bytes(n_bytes):
    room = max(1 << (n_bytes + len(_GUARD)).bit_length(), mmap.PAGESIZE)
    try:
        pages = _unused[room].pop()
    except IndexError:
        pages = _between_unreadable_pages(room)
    start = mmap.PAGESIZE + room - n_bytes
    pages[start - len(_GUARD) : start] = _GUARD
    memory = np.ndarray(n_bytes, np.uint8, pages, start)
    memory.fill(GARBAGE)
    # Every view of the array has it for a base.
    _guards[id(memory)] = pages, start
    weakref.finalize(memory, _release, id(memory), room).atexit = False
    return memory


def has_unwritten_cells(values):
    """Whether a cell still holds the garbage. Narrower cells than 32 bits may do so by chance."""
    if values.dtype.itemsize not in (4, 8):
        return False
    garbage = np.frombuffer(_GUARD, f"u{values.dtype.itemsize}")[0]
    return bool((values.view(garbage.dtype) == garbage).any())


def is_guard_intact(values):
    """True too for an array that `guarded_bytes` did not make."""
    if (found := _guards.get(id(values)) or _guards.get(id(values.base))) is None:
        return True
    pages, start = found
    return pages[start - len(_GUARD) : start] == _GUARD


def _between_unreadable_pages(room):
    pages = mmap.mmap(-1, room + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    for page in (address, address + mmap.PAGESIZE + room):
        if _protect(page, mmap.PAGESIZE, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    return pages


def _release(key, room):
    pages, _ = _guards.pop(key)
    if room <= _MOST_REUSED_BYTES:
        _unused[room].append(pages)

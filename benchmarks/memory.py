"""Linux's record of a process's resident memory."""

import ctypes
import gc
import re
from pathlib import Path


def resident_mib(field="VmRSS", process="self"):
    """Zero for a process that is ending."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def peak_mib(process="self"):
    return resident_mib("VmHWM", process)


def restart_peak(process):
    """Start a process's peak again from the memory that it has in use, and return that."""
    Path(f"/proc/{process}/clear_refs").write_text("5")
    return resident_mib(process=process)


def reset_peak():
    """The memory in use, from which the peak starts again."""
    gc.collect()
    # Freed memory that the allocator still holds would hide as much of what comes next.
    ctypes.CDLL(None).malloc_trim(0)
    return restart_peak("self")

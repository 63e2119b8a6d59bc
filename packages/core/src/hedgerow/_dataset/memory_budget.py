"""Refusing a scanned job that cannot fit, before its work is done."""

import shutil
import tempfile
from pathlib import Path
from typing import Final

from hedgerow._files import no_room
from hedgerow._memory import free_memory
from hedgerow._words import counted
from hedgerow.interfaces import Collective, DataError

#: The least that a fit holds for a row: its place in the tree, twice, and one Hessian, twice.
_ROW_BYTES: Final = 14

#: And for each of its outputs: a label, a margin, and a gradient as a float and as an integer.
_OUTPUT_BYTES: Final = 14

#: Preparing the labels takes this many times as much, for a moment.
_PEAK_OVER_LEAST: Final = 2


def memory_left(ranks: Collective, n_rows: int, n_outputs: int) -> float:
    """Return the bytes that would be free during a fit on these rows, which may be negative."""
    return free_memory(ranks.memory_limit, ranks.local_size) - _fit_bytes(n_rows, n_outputs)


def check_memory(ranks: Collective, n_rows: int, n_outputs: int, bin_bytes: int = 0) -> None:
    """Raise if a fit on these rows and `bin_bytes` of bins to come would not fit in memory."""
    if (left := memory_left(ranks, n_rows, n_outputs)) >= bin_bytes:
        return
    needed = _fit_bytes(n_rows, n_outputs)
    job = f"{counted(n_rows, 'row')} with {counted(n_outputs, 'output')}"
    sizes = f"at least {_size(needed + bin_bytes)} of memory, and {_size(left + needed)} are free"
    if left >= 0:
        remedy = f"Pass cache=a folder, which keeps {_size(bin_bytes)} of bins in a file there."
    else:
        remedy = "Use fewer rows or outputs, or spread the rows over several machines"
        remedy += ", and pass cache=a folder for the bins." if bin_bytes else "."
    raise DataError(f"A fit on {job} takes {sizes}. {remedy}")


def check_joining(
    ranks: Collective, n_rows: int, n_outputs: int, label_bytes: int, feature_bytes: int
) -> None:
    """Raise if a worker, which is killed at its limit, could not join these bytes and then fit.

    So this counts what a fit takes at its peak, where `check_memory` counts the least.
    """
    # Joining holds the pieces beside the whole.
    needed = _PEAK_OVER_LEAST * _fit_bytes(n_rows, n_outputs) + label_bytes
    free = free_memory(ranks.memory_limit, ranks.local_size)
    if (total := needed + 2 * feature_bytes) <= free:
        return
    remedy = "Use more workers, or give each more memory"
    if needed <= free:
        remedy += ", or do without init_model and tree_method='approx', which keep the values"
    raise DataError(
        f"A worker's share of {counted(n_rows, 'row')} with {counted(n_outputs, 'output')} takes "
        f"about {_size(total)} of memory, and {_size(free)} are free. {remedy}."
    )


def check_disk(folder: Path | None, n_bytes: int) -> None:
    if n_bytes > (free := shutil.disk_usage(folder or tempfile.gettempdir()).free):
        sizes = f"the working files take at least {_size(n_bytes)}, and {_size(free)} are free"
        raise no_room(folder, f"No space on the disk: {sizes}")


def _fit_bytes(n_rows: int, n_outputs: int) -> int:
    return n_rows * (_ROW_BYTES + _OUTPUT_BYTES * n_outputs)


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"

"""Limits on rows, features, outputs and memory. `docs/limits.md` states them."""

from typing import Final

from hedgerow._memory import machine_memory
from hedgerow.interfaces import MAX_ROWS, DataError

#: Prediction packs a feature's number and two flags into 32 bits.
MAX_FEATURES: Final = 100_000_000

MAX_OUTPUTS: Final = 100_000

#: A tree's nodes are numbered in 31 bits.
MAX_LEAVES: Final = 2**30

#: The least that training holds for each output of each row: a label, and a margin or a gradient.
_BYTES_PER_LABEL: Final = 8


def check_shape(n_rows: int, n_columns: int, role: str) -> None:
    """Raise if the argument `role`, such as "X" or "y", has too many rows or columns."""
    if n_rows > MAX_ROWS:
        raise DataError(f"{role} has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")
    most = MAX_FEATURES if role == "X" else MAX_OUTPUTS
    if n_columns > most:
        raise DataError(f"{role} has {n_columns:,} columns, and the limit is {most:,}.")


def check_outputs(n_rows: int, n_outputs: int, memory_limit: int | None = None) -> None:
    """Raise if there are too many outputs, or if this process's rows of them exceed its memory."""
    outputs = f"{n_outputs:,} outputs (classes, labels, or targets times quantiles)"
    advice = "If y is an identifier or a quantity, it should not be read as classes."
    if n_outputs > MAX_OUTPUTS:
        raise DataError(f"y makes {outputs}, and the limit is {MAX_OUTPUTS:,}. {advice}")
    needed, limit = n_rows * n_outputs * _BYTES_PER_LABEL, memory_limit or machine_memory()
    if needed > limit:
        raise DataError(
            f"{n_rows:,} rows with {outputs} take at least {needed / 1e9:.3g} GB, and there are "
            f"{limit / 1e9:.3g} GB. Use fewer outputs, or spread the rows over machines. {advice}"
        )

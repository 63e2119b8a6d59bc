"""Features in the layout that the prediction kernels read, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import LEAF, Features, HostArray, Sums, Trees

from .kernels.prediction import EVERY_LINE, FIRST_LINES, copy_columns
from .kernels.strips import WORD_ROWS
from .memory import aligned_empty, as_if_writable

#: Fewer rows than this step down from the root in less time than a sweep of their strip takes.
SWEPT_ROWS: Final = 12

#: Keeps lines from lying a power of two apart, where they would share a few sets of the cache.
_SKEW: Final = 16


class Block(NamedTuple):
    lines: HostArray
    n_rows: int
    line_mask: int


class UsedColumns:
    """The features that some trees split on. Only these are copied into a prediction block."""

    def __init__(self, trees: Trees) -> None:
        self.numbers = np.flatnonzero(np.bincount(trees.feature[trees.feature != LEAF]))
        # The last entry serves for `LEAF`, and for all features past the used ones.
        self._places = np.full(self.numbers.max(initial=-1) + 2, LEAF, np.int64)
        self._places[self.numbers] = np.arange(len(self.numbers))

    def __len__(self) -> int:
        return len(self.numbers)

    def places(self, features: HostArray) -> Sums:
        """Return each feature's position among the used columns, or `LEAF` for an unused one."""
        return self._places[np.minimum(features, len(self._places) - 1)]

    def blocks(self, features: Features, rows: range, step: int) -> Iterator[tuple[slice, Block]]:
        """Yield (rows, block) for every `step` rows. Each block overwrites the one before."""
        lines = _empty_lines(2 * len(self), min(step, len(rows)), features.dtype)
        is_dense = isinstance(features, np.ndarray)
        if not is_dense:
            lines[::2] = 0
        for start in rows[::step]:
            own = slice(start, min(start + step, rows.stop))
            if is_dense:
                any_missing = copy_columns(as_if_writable(features[own]), self.numbers, lines)
                yield own, _block(lines, own.stop - start, any_missing)
                continue
            block, written = self._from_sparse(features, own, lines)
            yield own, block
            # Most of a block stays zero, so resetting the written cells is cheaper than clearing
            # all of it.
            np.put(lines, written, 0)

    def _from_sparse(self, matrix: Any, rows: slice, lines: HostArray) -> tuple[Block, Sums]:
        starts, n_rows = matrix.indptr[rows.start : rows.stop + 1], rows.stop - rows.start
        entries = slice(starts[0], starts[-1])
        places = self.places(matrix.indices[entries])
        kept = np.flatnonzero(places != LEAF)
        own_rows = np.arange(n_rows).repeat(np.diff(starts))
        cells = places[kept] * (2 * lines.shape[1]) + own_rows[kept]
        values = matrix.data[entries][kept]
        np.put(lines, cells, values)
        return _block(lines, n_rows, bool(np.isnan(values).any())), cells


def rounded_down(thresholds: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Return thresholds in a block's type, which split its values just as they did in float64."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = thresholds.astype(dtype)
        too_high = np.flatnonzero(rounded > thresholds)
        rounded[too_high] = np.nextafter(rounded[too_high], -np.inf)
    return rounded


def _empty_lines(n_lines: int, n_rows: int, dtype: np.dtype[Any]) -> HostArray:
    if n_rows < SWEPT_ROWS:
        return np.empty((n_lines, n_rows), dtype)
    length = n_rows + -n_rows % WORD_ROWS + _SKEW
    return aligned_empty(n_lines * length, dtype).reshape(n_lines, length)


def _block(lines: HostArray, n_rows: int, any_missing: bool) -> Block:
    if any_missing:
        np.fmax(lines[::2, :n_rows], -np.inf, out=lines[1::2, :n_rows])
    return Block(lines, n_rows, EVERY_LINE if any_missing else FIRST_LINES)

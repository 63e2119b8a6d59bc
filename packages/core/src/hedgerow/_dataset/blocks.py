"""Reading a binned table back, a few columns at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import BinnedTable, Features, Flags, Sums


def numbered_blocks(table: BinnedTable, run: slice) -> Iterator[tuple[range, Features]]:
    """Yield the table's `values` for a run of rows, each block with its features' numbers."""
    first = table.first_feature
    for block in table.values(run):
        yield range(first, first := first + block.shape[1]), block


def category_codes(table: BinnedTable, chosen: Flags) -> Iterator[tuple[int, Sums]]:
    """Yield this rank's chosen features with each row's category. Missing values come last."""
    for features, block in numbered_blocks(table, slice(None)):
        for at in np.flatnonzero(chosen[features.start : features.stop]).tolist():
            column = block[:, [at]].toarray()[:, 0] if issparse(block) else block[:, at]
            n_levels = table.cuts.bins.levels[features[at]]
            yield features[at], np.nan_to_num(column, nan=n_levels).astype(np.int64)

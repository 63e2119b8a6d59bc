"""Finding the columns that only tell the time, such as a date or a running number.

Trees can use one to remember what happened when, and then treat every later row as if it came on
the last day. So the pilots also try leaving such columns out.
"""

from typing import Final

import numpy as np
from scipy import sparse

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Flags

#: A clock's bins have at least this correlation with the order of the rows, in either direction.
_LEAST_CORRELATION: Final = 0.9

_COMPARED_ROWS: Final = 1024


def find_clocks(rows: Rows) -> Flags:
    """Flag the numeric features that follow the rows' timestamps, or else their order."""
    table = rows.table
    assert table is not None
    some = np.arange(0, rows.n_rows, rows.n_rows // _COMPARED_ROWS + 1)
    order = np.arange(len(some))
    if rows.times is not None:
        order = np.sort(rows.times[some]).searchsorted(rows.times[some])
    bins, features = table.bins(some), table.cuts.bins
    if sparse.issparse(bins):
        # Counted from the bin of zero, the cells that are not stored add nothing to any sum.
        zero_bins = np.zeros(len(features), np.int64)
        zeros = np.flatnonzero(table.cuts.stand_ins == 0)
        owners = features.offsets.searchsorted(zeros, "right") - 1
        zero_bins[owners] = zeros - features.offsets[owners]
        entries = bins.data - zero_bins[bins.indices], bins.indices, bins.indptr
        bins = sparse.csr_array(entries, bins.shape)
    bins, count = bins.astype(np.int64), len(some)
    # Integer sums, which are the same for dense and sparse tables.
    totals = bins.sum(axis=0)
    covariances = 1.0 * (count * (order @ bins) - totals * order.sum())
    variances = 1.0 * (count * (bins * bins).sum(axis=0) - totals * totals)
    variances *= float(count * (order @ order) - order.sum() ** 2)
    follows = covariances * covariances > _LEAST_CORRELATION * _LEAST_CORRELATION * variances
    return np.asarray(follows & ~features.categorical)

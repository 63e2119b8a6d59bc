"""From features to bins, in the narrowest type that holds them."""

from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from hedgerow.interfaces import Array, Cuts, Sums

from .device import Device, ceil_div
from .tables import Table

#: The histogram kernel reads a row's bins in packs of this size.
PACK_BYTES: Final = 4


@dataclass(frozen=True)
class Bins:
    """This rank's training rows. A dense row is padded to a whole number of packs."""

    table: Table
    first_feature: int  #: the global number of column 0
    columns: Array  #: a `Column` of `column.cuh` for each
    zero_bins: Sums  #: (columns,) on the host


def bin_table(device: Device, features: Table, cuts: Cuts, first_feature: int) -> Bins:
    n_rows, n_columns = features.shape
    own = slice(first_feature, first_feature + n_columns)
    bins, first_edges = cuts.bins.take(own), cuts.bins.offsets[own]
    negatives = np.concatenate(([0], np.cumsum(cuts.upper_edges < 0)))
    zero_bins = negatives[first_edges + bins.sizes] - negatives[first_edges]
    n_values = bins.sizes - bins.has_missing
    columns = device.put(np.column_stack((first_edges, n_values, bins.categorical, zero_bins)))
    edges = device.put(cuts.upper_edges)

    dtype = np.min_scalar_type(int(bins.sizes.max(initial=1)) - 1)
    types = {"Cell": features.cells.dtype, "Bin": dtype}
    if features.is_sparse:
        n_entries = features.cells.size
        cells = device.empty(n_entries, dtype)
        device.kernel("binning", "bin_sparse", **types).stride(
            n_entries, features.cells, features.entry_columns, n_entries, columns, edges, cells
        )
    else:
        in_pack = PACK_BYTES // dtype.itemsize
        padded = ceil_div(n_columns, in_pack) * in_pack
        cells = device.zeros((n_rows, padded), dtype)
        device.kernel("binning", "bin_dense", **types).sweep(
            features.shape,
            *(features.cells, *features.strides, *features.shape),
            *(columns, edges, padded, cells),
        )
    return Bins(replace(features, cells=cells), first_feature, columns, zero_bins)

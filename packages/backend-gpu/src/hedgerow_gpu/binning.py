"""From features to bins, in the narrowest type that holds them."""

from collections.abc import Iterable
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


def bin_blocks(
    device: Device, blocks: Iterable[Table], shape: tuple[int, int], cuts: Cuts, first_feature: int
) -> Bins:
    """`blocks` are runs of consecutive columns, of which one at a time is on the device."""
    n_rows, n_columns = shape
    own = slice(first_feature, first_feature + n_columns)
    bins, first_edges = cuts.bins.take(own), cuts.bins.offsets[own]
    negatives = np.concatenate(([0], np.cumsum(cuts.upper_edges < 0)))
    zero_bins = negatives[first_edges + bins.sizes] - negatives[first_edges]
    n_values = bins.sizes - bins.has_missing
    columns = device.put(np.column_stack((first_edges, n_values, bins.categorical, zero_bins)))
    edges = device.put(cuts.upper_edges)

    dtype = np.min_scalar_type(int(bins.sizes.max(initial=1)) - 1)
    in_pack = PACK_BYTES // dtype.itemsize
    padded, cells, first = ceil_div(n_columns, in_pack) * in_pack, None, 0
    for block in blocks:
        types = {"Cell": block.cells.dtype, "Bin": dtype}
        if block.is_sparse:
            n_entries = block.cells.size
            cells = device.empty(n_entries, dtype)
            device.kernel("binning", "bin_sparse", **types).stride(
                n_entries, block.cells, block.entry_columns, n_entries, columns, edges, cells
            )
            return Bins(replace(block, cells=cells), first_feature, columns, zero_bins)
        cells = device.zeros((n_rows, padded), dtype) if cells is None else cells
        device.kernel("binning", "bin_dense", **types).sweep(
            block.shape,
            *(block.cells, *block.strides, *block.shape),
            *(columns[first:], edges, padded, cells.reshape(-1)[first:]),
        )
        first += block.shape[1]
    cells = device.zeros((n_rows, padded), dtype) if cells is None else cells
    return Bins(Table(shape, cells), first_feature, columns, zero_bins)

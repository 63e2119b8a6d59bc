"""Sorted columns, from which the core takes its cuts."""

import numpy as np

from hedgerow.interfaces import SUM, Array, Indices

from .device import Device


def sort_columns(device: Device, features: Array, columns: Indices) -> list[Array]:
    """Sort each column, without its NaNs, as float64, in which CuPy flushes no subnormal."""
    n_rows, cell = features.shape[0], features.dtype
    types = {"Cell": cell, "Key": np.dtype(f"u{cell.itemsize}")}
    make_keys = device.kernel("sorting", "make_keys", **types)
    read_keys = device.kernel("sorting", "read_keys", **types)
    keys = device.empty(n_rows, types["Key"])
    values = device.empty((len(columns), n_rows), np.float64)
    n_present = device.zeros((len(columns), 1), SUM)
    stride = features.strides[0] // cell.itemsize
    for at, column in enumerate(columns.tolist()):
        make_keys.stride(n_rows, features[:, column], stride, n_rows, keys)
        device.call(keys.sort)
        read_keys.stride(n_rows, keys, n_rows, values[at], n_present[at])
    return [values[at, :count] for at, (count,) in enumerate(n_present.get().tolist())]

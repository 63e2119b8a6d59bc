"""Features, labels and weights that may be on a back end's device, and then stay there.

The host sees only a column's distinct values. Data with a fault is copied to the host after all,
where the usual readers name the fault.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import VALUE, Array, ArrayOps, DataError, Features, Flags, HostArray

from .columns import Column
from .inputs import as_table, is_on_device
from .tables import DeviceTable, Recode, Table
from .targets import Targets
from .values import read_array
from .weights import read_weights


class _LoadedTable(DeviceTable):
    """A device table with categorical columns too. Its `Column` has a row per distinct value."""

    def __init__(self, ops: ArrayOps, array: Array) -> None:
        super().__init__(array, array.shape, "X")
        self._ops = ops

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        xp = self._ops.xp
        if not recoded.any():
            return self._array
        exact = xp.float32 if np.can_cast(self._array.dtype, np.float32) else xp.float64
        features = xp.astype(self._array, exact)
        for slot in np.flatnonzero(recoded).tolist():
            codes = recode(slot).astype(exact)
            features[:, slot] = _spread(self._ops, codes, self._array[:, slot])
        return features

    def _read(self, position: int) -> Column:
        return read_array(_distinct(self._ops, self._array[:, position]), self.label(position))


def table_on(ops: ArrayOps, X: Any) -> Table:
    """Return features as a `Table`, on the device if they are there. A table stays as it is."""
    if isinstance(X, Table):
        return X
    table = as_table(X)
    return _LoadedTable(ops, _loaded(ops, X, "X")) if isinstance(table, DeviceTable) else table


def labels_to_agree_on(ops: ArrayOps, y: Any, classify: bool) -> Any:
    """Return `y`, or only its distinct classes if it holds classes on a device."""
    if not is_on_device(y):
        return y
    y = _loaded(ops, y, "y")
    return _classes_in(ops, y) if classify and y.shape[1:] in ((), (1,)) and y.ndim else y


def labels_on(ops: ArrayOps, targets: Targets, y: Any) -> Array:
    """Return the labels with a column for each output, and leave them on their device."""
    if not is_on_device(y):
        return targets.encode(y)
    xp, y = ops.xp, _loaded(ops, y, "y")
    if targets.classes is not None:
        if y.ndim == 0 or y.size == 0 or y.shape[1:] not in ((), (1,)):
            return targets.encode(ops.to_host(y))
        return _spread(ops, targets.encode(_classes_in(ops, y)), xp.reshape(y, (-1,)))
    labels = ops.to_device(targets.encode(y))
    if labels.dtype not in (xp.float32, xp.float64):
        labels = xp.astype(labels, xp.float64)
    if targets.task == "multilabel":
        wide = xp.astype(labels, xp.float64, copy=False)
        wrong = (wide != 0) & (wide != 1) & ~xp.isnan(wide)
    else:
        wrong = xp.isinf(labels)
    return targets.encode(ops.to_host(y)) if xp.any(wrong) else labels


def weights_on(ops: ArrayOps, sample_weight: Any, n_rows: int, n_outputs: int) -> Array | None:
    """Return checked sample weights as `read_weights` does, and leave them on their device."""
    if not is_on_device(sample_weight):
        return read_weights(sample_weight, n_rows, n_outputs)
    xp, weights = ops.xp, _loaded(ops, sample_weight, "sample_weight")
    if weights.shape in ((n_rows,), (n_rows, 1), (n_rows, n_outputs)) and weights.dtype.kind != "c":
        wide = xp.astype(weights, xp.float64, copy=False)
        if xp.all((wide >= 0) & (wide <= float(np.finfo(VALUE).max))):
            return xp.astype(wide[:, None] if wide.ndim == 1 else wide, xp.float32)
    return read_weights(ops.to_host(weights), n_rows, n_outputs)


def on_host(ops: ArrayOps, data: Any) -> Any:
    """Return a NumPy copy of a device array, and anything else as it is."""
    return ops.to_host(_loaded(ops, data, "An argument")) if is_on_device(data) else data


def _loaded(ops: ArrayOps, data: Any, role: str) -> Array:
    if ops.xp is np:
        raise DataError(
            f"{role} is on a device, and this back end works on the host. Use backend='gpu', or "
            "copy the array to the host."
        )
    return ops.to_device(data)


def _classes_in(ops: ArrayOps, y: Array) -> HostArray:
    """Return the distinct labels, in as many dimensions as `y`."""
    classes = _distinct(ops, ops.xp.reshape(y, (-1,)))
    return ops.to_host(y) if np.isnan(classes).any() else classes.reshape(-1, *y.shape[1:])


def _distinct(ops: ArrayOps, column: Array) -> HostArray:
    """Return a column's distinct values in ascending order, and then one NaN if it has any."""
    values = _comparable(ops, column)
    present = values[values == values]
    distinct = np.sort(ops.to_host(ops.xp.unique_values(present)))
    missing = [np.nan] if present.shape[0] < values.shape[0] else distinct[:0]
    return np.concatenate((distinct, missing)).astype(column.dtype)


def _spread(ops: ArrayOps, per_value: HostArray, column: Array) -> Array:
    """Turn an entry for each of `_distinct` into an entry for each row."""
    values = _comparable(ops, column)
    distinct = ops.to_device(_distinct(ops, column).astype(values.dtype))
    return ops.xp.take(ops.to_device(per_value), ops.xp.searchsorted(distinct, values), axis=0)


def _comparable(ops: ArrayOps, column: Array) -> Array:
    """Return floats as float64, since a device may read float32 subnormals as zero."""
    return ops.xp.astype(column, ops.xp.float64) if column.dtype.kind == "f" else column

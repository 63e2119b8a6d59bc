"""Telling which kind of table the user passed."""

from typing import Any, Final

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries

from hedgerow.interfaces import DataError, HostArray, Selection
from hedgerow.interfaces.dtypes import is_sparse

from .columns import EXACT_INTEGERS, with_missing
from .frames import ArrowTable, ColumnTable, PandasTable, PolarsTable, RecordTable
from .named_rows import has_names, table_of_rows
from .tables import ArrayTable, DeviceTable, Table

#: DLPack's numbers for ordinary memory, and for host memory pinned by CUDA or ROCm.
_HOST_DEVICES: Final = (1, 3, 11)


def as_table(X: Any) -> Table:
    """Wrap features of any supported type. Their values are read only when they are needed."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f":
        return ArrayTable(X, "X")  # The search below would double the cost of predicting one row.
    table, flat = read_table(X, "X")
    if not flat:
        return table
    if isinstance(X, list | tuple) and not X:
        return ArrayTable(np.empty((0, 0)), "X")
    raise DataError(
        f"X must be 2-D, but it is 1-D with {table.n_rows} values. Reshape your data: "
        "X.reshape(-1, 1) or a frame if it is one feature, X.reshape(1, -1) if it is one row."
    )


def refuse_spark_frame(data: Any, role: str) -> None:
    """Raise if `data` is a Spark frame, which only a launcher can read."""
    if Selection.suits(data) or type(data).__module__.startswith("pyspark.pandas"):
        raise DataError(
            f"{role} is a Spark frame, and using it here would gather it in this process. Only an "
            "estimator's fit, score, evaluate and predict_frame leave data on the executors, and "
            "only if X is a pyspark.sql.DataFrame. Otherwise call .toPandas() first, on a sample "
            "if it is large."
        )


def read_table(data: Any, role: str) -> tuple[Table, bool]:
    """A table, and whether the data was 1-D, in which case it is the table's only column."""
    if not isinstance(data, np.ndarray | list | tuple):
        if isinstance(data, ColumnTable):
            return data, data.is_flat
        if type(data).__module__.startswith("dask"):
            raise DataError(
                f"{role} is a Dask collection, and using it here would gather it in this process. "
                "Only fit, score, evaluate and the predict methods leave data on the workers, and "
                "only if X is a Dask collection too. Otherwise call .compute() on it first."
            )
        refuse_spark_frame(data, role)
        if is_sparse(data):
            from .sparse_table import SparseTable

            flat = _check_array(data, data.shape, role)
            return SparseTable(data.reshape((data.shape[0], 1)) if flat else data, role), flat
        if found := _read_frame(data, role):
            return found
        if is_on_device(data):
            shape = tuple(getattr(data, "shape", None) or data.__cuda_array_interface__["shape"])
            flat = _check_array(data, shape, role)
            if flat:
                return DeviceTable(data.reshape(shape[0], 1), (shape[0], 1), role), True
            return DeviceTable(data, shape, role), False

    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return RecordTable(data, role), False
    if isinstance(data, list | tuple) and data and has_names(data[0]):
        return table_of_rows(data, role), False
    array = _as_array(data, role)
    flat = _check_array(array, array.shape, role)
    return ArrayTable(array[:, None] if flat else array, role), flat


def is_on_device(data: Any) -> bool:
    if hasattr(data, "__cuda_array_interface__"):
        return True
    return hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] not in _HOST_DEVICES


def is_arrow(data: Any, *type_names: str) -> bool:
    pa = libraries.get_pyarrow()
    return pa is not None and isinstance(data, tuple(getattr(pa, name) for name in type_names))


def _read_frame(data: Any, role: str) -> tuple[Table, bool] | None:
    if libraries.is_pandas_dataframe(data):
        return PandasTable(data, role), False
    if libraries.is_pandas_series(data):
        return PandasTable(data.to_frame(), role), True
    if libraries.is_polars_dataframe(data):
        return PolarsTable(data, role), False
    if libraries.is_polars_series(data):
        return PolarsTable(data.to_frame(), role, named=bool(data.name)), True
    if is_arrow(data, "Table", "RecordBatch"):
        return ArrowTable(data.num_rows, data.schema.names, data.columns, role), False
    if is_arrow(data, "Array", "ChunkedArray"):
        return ArrowTable(len(data), [0], [data], role), True

    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise DataError(
            f"{role} is a lazy {type(nw.to_native(frame)).__name__}. Collect it into memory first, "
            "or pass it to hedgerow.Dataset.scan or predict_batches."
        )
    if isinstance(frame, nw.DataFrame | nw.Series):
        return _read_frame(frame.to_arrow(), role)
    return None


def _as_array(data: Any, role: str) -> HostArray:
    if isinstance(data, np.ma.MaskedArray):
        return with_missing(np.asarray(data), np.ma.getmaskarray(data))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise DataError(f"The rows of {role} must be equally long: {error}") from None
    if array.ndim == 0:
        raise DataError(f"{role} must be an array or a data frame, not {data!r:.60}.")
    # To find one dtype for a list, NumPy turns numbers into text, and rounds large integers.
    if isinstance(data, list | tuple) and (
        array.dtype.kind in "SU"
        or (array.dtype == np.float64 and (np.abs(array) >= EXACT_INTEGERS).any())
    ):
        return np.array(data, object)
    return array


def _check_array(array: Any, shape: tuple[int, ...], role: str) -> bool:
    """Refuse what cannot be a table, and return whether the array is 1-D."""
    if getattr(getattr(array, "dtype", None), "kind", None) == "c":
        raise DataError(f"Complex data not supported: {role} has dtype {array.dtype}.")
    if len(shape) not in (1, 2):
        raise DataError(f"{role} has shape {shape}, but it must have rows and columns only.")
    return len(shape) == 1

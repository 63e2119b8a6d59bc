"""Tables whose columns each have a type: pandas, polars, Arrow and NumPy records.

Each library is asked directly for its distinct values and its numeric columns. narwhals offers no
category codes, and a wrapper per column is felt on wide frames and single rows.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from typing import Any, Final

import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from hedgerow.interfaces import Features, Flags, HostArray

from .columns import NUMERIC, Column, with_missing
from .names import read_names
from .orders import UNORDERED, Order, read_order
from .tables import Recode, Table, assemble
from .values import all_missing, read_array, read_levels, read_objects

#: Plain columns are converted in blocks of this many cells: few calls, and small temporaries.
_BLOCK_CELLS: Final = 2**18


class FrameTable(Table):
    def __init__(
        self, n_rows: int, headers: Sequence[Any], plain: Sequence[bool], role: str
    ) -> None:
        super().__init__((n_rows, len(headers)), read_names(headers, role), role)
        self._plain = np.array(plain, np.bool_)

    def plain(self) -> Flags:
        return self._plain

    def orders(self, position: int) -> Set[Order]:
        if self._plain[position]:
            return UNORDERED
        if self.column(position).kind == "empty":
            return set()
        label = self.label(position)
        return {read_order(own, label) for own in self._ordered_categories(position)} or UNORDERED

    def _ordered_categories(self, position: int) -> list[list[Any]]:
        """Return the categories of each chunk of a column, if its type says that they ascend."""
        return []

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        copied = (
            (slots, self._numbers(positions[slots].tolist())) for slots in self._blocks(~recoded)
        )
        encoded = ((slot, recode(slot)) for slot in np.flatnonzero(recoded).tolist())
        return assemble((self.n_rows, len(positions)), chain(copied, encoded))

    def _empty_plain_columns(self) -> Flags:
        empty = np.zeros(self.n_columns, np.bool_)
        for positions in self._blocks(self._plain & self._may_be_missing()):
            empty[positions] = all_missing(self._numbers(positions.tolist()))
        return empty

    def _may_be_missing(self) -> Flags | bool:
        """Return which of the plain columns are of a type that has missing values."""
        return True

    def _blocks(self, chosen: Flags) -> Iterator[HostArray]:
        places = np.flatnonzero(chosen)
        width = max(1, _BLOCK_CELLS // max(1, self.n_rows))
        return (places[start : start + width] for start in range(0, len(places), width))

    @abstractmethod
    def _numbers(self, positions: list[int]) -> HostArray:
        """The plain numeric columns at `positions`, (rows, positions), with NaN for missing."""


class PandasTable(FrameTable):
    def __init__(self, frame: Any, role: str) -> None:
        self._frame = frame
        self._dtypes = frame.dtypes.tolist()
        plain = [isinstance(dtype, np.dtype) and dtype.kind in NUMERIC for dtype in self._dtypes]
        super().__init__(len(frame), frame.columns.tolist(), plain, role)

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        is_whole = np.array_equal(positions, np.arange(self.n_columns)) and not recoded.any()
        if is_whole and set(self._dtypes) in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            return self._frame.to_numpy()  # A view, where pandas keeps the columns in one block.
        return super().features(positions, recoded, recode)

    def _may_be_missing(self) -> Flags | bool:
        return not self.n_rows or np.array([dtype.kind == "f" for dtype in self._dtypes], np.bool_)

    def _numbers(self, positions: list[int]) -> HostArray:
        if len(positions) == 1:
            return np.asarray(self._frame.iloc[:, positions[0]])[:, None]
        dtype = np.result_type(*{self._dtypes[position] for position in positions})
        # pandas takes a slice several times as fast as a list.
        is_run = positions == list(range(positions[0], positions[-1] + 1))
        chosen = slice(positions[0], positions[-1] + 1) if is_run else positions
        return np.asarray(self._frame.iloc[:, chosen].to_numpy(dtype))

    def _ordered_categories(self, position: int) -> list[list[Any]]:
        dtype = self._dtypes[position]
        if isinstance(dtype, get_pandas().ArrowDtype):
            return _ordered_dictionaries(self._frame.iloc[:, position].array.__arrow_array__())
        return [dtype.categories.astype(object).tolist()] if getattr(dtype, "ordered", 0) else []

    def _read(self, position: int) -> Column:
        pd, label = get_pandas(), self.label(position)
        series, dtype = self._frame.iloc[:, position], self._dtypes[position]
        if isinstance(dtype, np.dtype | pd.SparseDtype):
            return read_array(np.asarray(series), label)
        if isinstance(dtype, pd.ArrowDtype):
            return _read_arrow(series.array.__arrow_array__(), label)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return read_array(series.to_numpy(dtype.base), label, zone=dtype.tz)
        if dtype.kind in NUMERIC and hasattr(dtype, "numpy_dtype"):
            values = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return read_array(with_missing(values, np.asarray(series.array.isna())), label)
        codes, levels = series.array.factorize()
        is_category = isinstance(dtype, pd.CategoricalDtype)
        return read_levels(codes, levels.astype(object).tolist(), label, is_category=is_category)


class PolarsTable(FrameTable):
    def __init__(self, frame: Any, role: str, *, named: bool = True) -> None:
        pl = get_polars()
        self._series = frame.get_columns()
        numbers = {pl.Boolean, pl.Float32, pl.Float64}
        numbers |= {getattr(pl, f"{sign}Int{8 << n}") for sign in ("", "U") for n in range(4)}
        plain = [type(dtype) in numbers for dtype in frame.dtypes]
        super().__init__(frame.height, frame.columns if named else range(frame.width), plain, role)

    def _numbers(self, positions: list[int]) -> HostArray:
        return _stack([self._series[position].to_numpy() for position in positions])

    def _ordered_categories(self, position: int) -> list[list[Any]]:
        dtype = self._series[position].dtype
        return [dtype.categories.to_list()] if isinstance(dtype, get_polars().Enum) else []

    def _read(self, position: int) -> Column:
        pl, label = get_polars(), self.label(position)
        series = self._series[position]
        dtype = series.dtype
        if self._plain[position]:
            values = series.fill_null(strategy="zero").to_numpy()
            return read_array(with_missing(values, series.is_null().to_numpy()), label)
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            return read_array(series.to_numpy(), label, zone=getattr(dtype, "time_zone", None))
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            levels = series.unique().drop_nulls().cast(pl.String)
            codes = series.cast(pl.String).cast(pl.Enum(levels)).to_physical().cast(pl.Int32)
            return read_levels(codes.fill_null(-1).to_numpy(), levels.to_list(), label)
        return read_objects(series.to_list(), label)


class ArrowTable(FrameTable):
    def __init__(self, n_rows: int, headers: Sequence[Any], arrays: list[Any], role: str) -> None:
        self._arrays = arrays
        super().__init__(n_rows, headers, [_is_arrow_number(a.type) for a in arrays], role)

    def _numbers(self, positions: list[int]) -> HostArray:
        return _stack([self._arrays[j].to_numpy(zero_copy_only=False) for j in positions])

    def _ordered_categories(self, position: int) -> list[list[Any]]:
        return _ordered_dictionaries(self._arrays[position])

    def _read(self, position: int) -> Column:
        return _read_arrow(self._arrays[position], self.label(position))


class RecordTable(FrameTable):
    """A 1-D NumPy array with named fields."""

    def __init__(self, records: Any, role: str) -> None:
        self._fields = [records[name] for name in records.dtype.names]
        super().__init__(len(records), records.dtype.names, [False] * len(self._fields), role)

    def _numbers(self, positions: list[int]) -> HostArray:
        return _stack([self.column(position).floats() for position in positions])

    def _read(self, position: int) -> Column:
        field, label = self._fields[position], self.label(position)
        if field.ndim > 1:
            return read_objects(field.tolist(), label)
        return read_array(with_missing(np.asarray(field), np.ma.getmaskarray(field)), label)


class SomeColumns(FrameTable):
    """Some of a frame's named columns, in any order."""

    def __init__(self, frame: FrameTable, positions: Sequence[int], role: str) -> None:
        self._frame, self._positions, names = frame, list(positions), frame.names or ()
        headers = [names[position] for position in positions]
        super().__init__(frame.n_rows, headers, frame.plain()[self._positions].tolist(), role)

    def _numbers(self, positions: list[int]) -> HostArray:
        return self._frame._numbers([self._positions[position] for position in positions])

    def _ordered_categories(self, position: int) -> list[list[Any]]:
        return self._frame._ordered_categories(self._positions[position])

    def _read(self, position: int) -> Column:
        return replace(self._frame._read(self._positions[position]), label=self.label(position))


class ColumnTable(FrameTable):
    """Columns that were read before, such as the labels of all of a source's batches."""

    def __init__(
        self, columns: list[Column], names: Sequence[str] | None, is_flat: bool, role: str
    ) -> None:
        self.columns, self.is_flat = columns, is_flat
        plain = [own.codes is None and own.kind in ("number", "empty") for own in columns]
        n_rows = columns[0].n_rows if columns else 0
        super().__init__(n_rows, names or range(len(columns)), plain, role)

    def to_array(self) -> HostArray:
        array = np.column_stack([column.cells() for column in self.columns])
        return array[:, 0] if self.is_flat else array

    def _numbers(self, positions: list[int]) -> HostArray:
        return _stack([self.columns[position].values for position in positions])

    def _read(self, position: int) -> Column:
        return replace(self.columns[position], label=self.label(position))


def _stack(columns: list[HostArray]) -> HostArray:
    block = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
    # Booleans with nulls arrive as objects.
    return block.astype(np.float64) if block.dtype == object else block


def _is_arrow_number(dtype: Any) -> bool:
    types = get_pyarrow().types
    return bool(types.is_floating(dtype) or types.is_integer(dtype) or types.is_boolean(dtype))


def _ordered_dictionaries(array: Any) -> list[list[Any]]:
    if not getattr(array.type, "ordered", False):
        return []
    chunks = [own for own in getattr(array, "chunks", [array]) if own.null_count < len(own)]
    return [_arrow_objects(own.dictionary) for own in chunks]


def _arrow_objects(array: Any) -> list[Any]:
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        # Intervals and periods, whose storage means something only to pandas.
        return list(get_pyarrow().table({"": array}).to_pandas().iloc[:, 0].tolist())
    return list(array.to_pylist())


def _read_arrow(array: Any, label: str) -> Column:
    pa = get_pyarrow()
    dtype = array.type
    if array.null_count == len(array):
        return read_array(np.full(len(array), np.nan, np.float32), label)
    if _is_arrow_number(dtype):
        if pa.types.is_floating(dtype) or not array.null_count:
            return read_array(array.to_numpy(zero_copy_only=False), label)
        values = array.fill_null(pa.scalar(0).cast(dtype)).to_numpy(zero_copy_only=False)
        return read_array(with_missing(values, np.asarray(array.is_null())), label)
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) or pa.types.is_duration(dtype):
        values = array.to_numpy(zero_copy_only=False)
        return read_array(values, label, zone=getattr(dtype, "tz", None))

    is_category = pa.types.is_dictionary(dtype)
    if is_category:
        # A dictionary may differ between chunks, and may hold nulls or unused values.
        if pa.types.is_string_view(dtype.value_type):
            array = array.cast(pa.dictionary(dtype.index_type, pa.large_string()))
        chunks = getattr(array, "chunks", [array])
        array = pa.chunked_array([chunk.dictionary_decode() for chunk in chunks])
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return read_objects(_arrow_objects(array), label)
    try:
        encoded = array.dictionary_encode()
    except pa.ArrowNotImplementedError:
        return read_objects(array.to_pylist(), label)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    return read_levels(codes, encoded.dictionary.to_pylist(), label, is_category=is_category)

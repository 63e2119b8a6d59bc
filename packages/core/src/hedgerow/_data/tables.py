"""The `Table` interface to input data, and its forms for dense, sparse and device arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from hedgerow.interfaces import DataError, Features, Flags, HostArray

from .columns import NUMERIC, Column, ColumnKind, as_floats, fits_float32
from .limits import check_shape
from .orders import UNORDERED, Order
from .spellings import has_much_to_read
from .values import all_missing, read_array

#: A function from a column's position in the result to its encoded values.
Recode: TypeAlias = Callable[[int], HostArray]


class Table(ABC):
    """The user's data, read a column at a time and never changed."""

    def __init__(self, shape: Sequence[int], names: tuple[str, ...] | None, role: str) -> None:
        self.n_rows, self.n_columns = shape
        check_shape(self.n_rows, self.n_columns, role)
        self.names = names

        #: What the user calls this argument, such as "X".
        self.role = role
        self._coded: dict[int, Column] = {}

    @property
    def is_blank(self) -> bool:
        """Whether this is ``[]`` or the like, which stands for no rows of any table."""
        return self.n_rows == 0 and self.n_columns == 0

    def label(self, position: int) -> str:
        if self.names is None and self.n_columns == 1 and self.role != "X":
            return self.role
        return column_label(self.names, position, self.role)

    def column(self, position: int) -> Column:
        if position in self._coded:
            return self._coded[position]
        column = self._read(position)
        if column.codes is not None:
            # Training reads each column twice, and finding the distinct values is the slow part.
            self._coded[position] = column
        return column

    def survey(self) -> tuple[list[ColumnKind], set[int]]:
        """Return each column's kind, and the positions of those whose type is categorical."""
        empty = self._empty_plain_columns().tolist()
        kinds: list[ColumnKind] = ["empty" if flag else "number" for flag in empty]
        categorical = set()
        for position in np.flatnonzero(~self.plain()).tolist():
            column = self.column(position)
            kinds[position] = column.kind
            if column.is_category:
                categorical.add(position)
        return kinds, categorical

    def levels(self, position: int) -> list[Any]:
        return self.column(position).levels()

    def orders(self, position: int) -> Set[Order]:
        """Return the order of categories that each chunk of a column declares."""
        return UNORDERED

    def has_much_to_read(self, position: int) -> bool:
        column = self.column(position)
        return column.kind == "text" and has_much_to_read(column.values)

    def numbers(self, positions: Sequence[int], advice: str) -> Features:
        """Columns that must hold numbers, as floats. `advice` ends the error if one does not."""

        def read(slot: int) -> HostArray:
            column = self.column(positions[slot])
            if column.kind not in ("number", "empty"):
                raise DataError(f"Found {column.example()} in {column.label}. {advice}")
            return column.floats()

        chosen = np.array(positions, np.intp)
        return self.features(chosen, ~self.plain()[chosen], read)

    def matrix(self) -> Features | None:
        """All columns as floats, if the table is a single array of numbers."""
        return None

    def with_absent_missing(self, positions: HostArray) -> "Table":
        """The table with NaN in place of these columns' absent entries, if it is sparse."""
        return self

    @abstractmethod
    def plain(self) -> Flags:
        """A flag for each column: whether its dtype alone shows that it holds plain numbers."""

    @abstractmethod
    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        """The columns at `positions` as floats: from `recode` if flagged, else as they are."""

    @abstractmethod
    def _read(self, position: int) -> Column: ...

    @abstractmethod
    def _empty_plain_columns(self) -> Flags:
        """Whether each column is all missing. Only the flags of plain columns are meaningful."""


class ArrayTable(Table):
    """A 2-D NumPy array of any dtype."""

    def __init__(self, array: HostArray, role: str) -> None:
        super().__init__(array.shape, None, role)
        self._array = array
        self._is_numeric = array.dtype.kind in NUMERIC

    def matrix(self) -> Features | None:
        return as_floats(self._array) if self._is_numeric else None

    def plain(self) -> Flags:
        return np.full(self.n_columns, self._is_numeric)

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        slots = np.flatnonzero(recoded).tolist()
        if not self._is_numeric:
            return assemble((self.n_rows, self.n_columns), ((j, recode(j)) for j in slots))
        features = as_floats(self._array)
        if slots and features is self._array:
            features = features.copy(order="K")
        for slot in slots:
            features[:, slot] = recode(slot)
        return features

    def _read(self, position: int) -> Column:
        return read_array(self._array[:, position], self.label(position))

    def _empty_plain_columns(self) -> Flags:
        return all_missing(self._array) if self._is_numeric else self.plain()


class DeviceTable(Table):
    """A 2-D array of numbers on a device, which only its back end can read."""

    def __init__(self, array: Any, shape: Sequence[int], role: str) -> None:
        super().__init__(shape, None, role)
        self._array = array

    def matrix(self) -> Features:
        return self._array

    def plain(self) -> Flags:
        return np.ones(self.n_columns, np.bool_)

    def features(self, positions: HostArray, recoded: Flags, recode: Recode) -> Features:
        if recoded.any():
            raise self._unreadable(int(recoded.argmax()))
        return self._array

    def _read(self, position: int) -> Column:
        raise self._unreadable(position)

    def _unreadable(self, position: int) -> DataError:
        return DataError(
            f"An array on a device can only supply plain numbers, and {self.label(position)} "
            f"needs more than that. Copy {self.role} to the host."
        )

    def _empty_plain_columns(self) -> Flags:
        if not hasattr(self._array, "any"):
            return np.full(self.n_columns, self.n_rows == 0)
        return ~np.array((self._array == self._array).any(0).tolist(), np.bool_)


def column_label(names: Sequence[str] | None, position: int, role: str) -> str:
    return f"column {position if names is None else names[position]!r} of {role}"


def assemble(shape: tuple[int, int], parts: Iterable[tuple[Any, HostArray]]) -> HostArray:
    """Fill a matrix from (columns, values) pairs, as float32 for as long as that is exact."""
    matrix: HostArray = np.zeros(shape, np.float32, order="F")
    for columns, values in parts:
        if matrix.dtype == np.float32 and not fits_float32(values):
            matrix = matrix.astype(np.float64)
        matrix[:, columns] = values
    return matrix

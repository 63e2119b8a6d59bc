"""What the labels are, agreed between ranks, and their encoding as one column per output."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Final, Self, get_args

import numpy as np

from hedgerow._words import listed
from hedgerow.interfaces import Array, Collective, DataError, HostArray, Task
from hedgerow.interfaces.dtypes import is_sparse

from .censoring import read_bounds
from .columns import Column
from .inputs import read_table
from .limits import check_outputs
from .names import find_columns
from .ranks import Outline, pool_levels, stack_rows
from .schema_json import check_json_names, is_increasing
from .tables import ArrayTable, Table, column_label
from .values import pack

_CLOSED: Final = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}

#: The tasks whose one prediction only orders the rows, and its name.
_ORDERINGS: Final = {"ranking": "score", "survival": "risk"}


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels of a model."""

    task: Task
    names: tuple[str, ...] | None

    #: Whether y was 1-D.
    flat: bool

    #: The columns of y, which for binary and multiclass labels is one.
    n_columns: int

    #: Binary and multiclass labels as they were given, in sorted order.
    classes: HostArray | None = None

    #: Whether `classes` are the text of pandas' intervals. They are then in the intervals' order.
    are_intervals: bool = False

    def given_classes(self) -> HostArray | None:
        """Return the classes as the user gave them. Intervals stay text where pandas is absent."""
        if self.classes is None or not (self.are_intervals and find_spec("pandas")):
            return self.classes
        interval = import_module("pandas").Interval
        return np.array(
            [interval(*_interval_parts(text)) for text in self.classes.tolist()], object
        )

    def encode(self, y: Any) -> Array:
        """Return labels as contiguous (rows, outputs) floats, in which NaN is a masked cell."""
        table, flat = read_labels(y)
        if table.n_rows == 0:
            return np.empty((0, self.n_outputs), np.float32)
        if self.task == "survival":
            return np.isfinite(read_bounds(y)[:, 1:]).astype(np.float32)
        if self.names is not None and table.names is not None and not flat:
            positions = find_columns(self.names, table.names, "y")
        elif table.n_columns == self.n_columns:
            positions = list(range(self.n_columns))
        else:
            raise DataError(f"y has {table.n_columns} column(s), but {self.n_columns} in training.")

        if self.classes is None:
            return _encode_numbers(table, positions, self.task)
        codes = _encode_classes(table.column(positions[0]), self.classes)
        if self.task == "binary":
            return codes.astype(np.float32)[:, None]
        one_hot = np.zeros((len(codes), len(self.classes)), np.float32)
        one_hot[np.arange(len(codes)), codes] = 1
        return one_hot

    @property
    def n_outputs(self) -> int:
        """The columns of the encoded labels."""
        if self.classes is None or self.task == "binary":
            return self.n_columns
        return len(self.classes)

    @property
    def are_classes(self) -> bool:
        return self.task in ("binary", "multiclass", "multilabel")

    @property
    def column_names(self) -> list[str]:
        """The names of the targets in a table of predictions."""
        if self.task in _ORDERINGS:
            return [_ORDERINGS[self.task]]
        count = self.n_columns
        numbered = ["prediction"] if count == 1 else [f"prediction{i + 1}" for i in range(count)]
        return list(self.names or numbered)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Targets) and self.to_json() == other.to_json()

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "names": None if self.names is None else list(self.names),
            "flat": self.flat,
            "n_columns": self.n_columns,
            "classes": None if self.classes is None else self.classes.tolist(),
            **({"are_intervals": True} if self.are_intervals else {}),
        }

    @classmethod
    def from_json(cls, obj: Any) -> Self:
        """The inverse of `to_json`. Raises ValueError for anything that it could not have given."""
        match obj:
            case {
                "task": task,
                "names": None | list() as names,
                "flat": bool(flat),
                "n_columns": int(count),
                "classes": None | list() as classes,
            } if (
                task in get_args(Task)
                and type(count) is int
                and (count == 1 or (count > 1 and not flat))
            ):
                check_json_names(names, count)
            case _:
                raise ValueError("Targets must have a task, names, a shape and classes.")
        are_intervals = obj.get("are_intervals") is True
        if task in ("regression", "multilabel"):
            is_valid = classes is None
        elif task in _ORDERINGS:
            is_valid = classes is None and count == 1
        else:
            is_valid = (
                count == 1 and classes is not None and _are_classes(classes, task, are_intervals)
            )
        if not is_valid:
            raise ValueError(f"The classes do not suit the task {task!r}.")
        labels = None if classes is None else _class_array(classes)
        return cls(
            task, None if names is None else tuple(names), flat, count, labels, are_intervals
        )


def agree_targets(y: Any, classify: bool, collective: Collective) -> Targets:
    """Describe the labels of all rows. `collective` has the ranks that hold the other rows."""
    with collective.together():
        table, flat = read_labels(y)
        levels: list[Any] = []
        are_intervals = True
        if table.n_rows and classify and table.n_columns == 1:
            levels = _class_levels(column := table.column(0))
            are_intervals = column.holds_intervals
            if not flat and isinstance(table, ArrayTable):
                from sklearn.exceptions import DataConversionWarning

                warnings.warn(
                    "A column-vector y was passed when a 1d array was expected. It is read as "
                    "one class label for each row; pass y.ravel() to say so.",
                    DataConversionWarning,
                    stacklevel=2,
                )
        elif table.n_rows:
            every = list(range(table.n_columns))
            _encode_numbers(table, every, "multilabel" if classify else "regression")
        local = Outline.of(table), flat, levels, are_intervals
    outlines, flats, parts, kinds = zip(*collective.allgather_objects(local), strict=True)

    with collective.together():
        whole = stack_rows(outlines, "y")
        shapes = {flat for flat, part in zip(flats, outlines, strict=True) if part.n_rows}
        if len(shapes) > 1:
            raise DataError("y is 1-D on some ranks and 2-D on others.")
        flat, count = shapes.pop(), len(whole.kinds)
        if count == 0:
            raise DataError("y has no columns.")
        if "empty" in whole.kinds:
            label = "y" if flat else column_label(whole.names, whole.kinds.index("empty"), "y")
            raise DataError(f"Every label in {label} is missing, so there is nothing to learn.")
        if not classify or count > 1:
            return Targets("multilabel" if classify else "regression", whole.names, flat, count)
        classes = _pool_classes(parts)
        if all(kinds):
            classes = _class_array(sorted(classes.tolist(), key=_interval_parts))
        task: Task = "binary" if len(classes) == 2 else "multiclass"
        return Targets(task, whole.names, flat, 1, classes, all(kinds))


def plain_classes(y: Any) -> Any:
    """Return one column of classes as a 1-D array that scikit-learn knows, or else `y`."""
    table, _ = read_labels(y)
    if table.n_columns != 1:
        return y
    column, codes = _class_column(table.column(0))
    return column.values[codes]


def read_labels(y: Any) -> tuple[Table, bool]:
    if y is None:
        raise DataError("Hedgerow requires y to be passed, but the target y is None.")
    table, flat = read_table(y, "y")
    # Sparse labels are about to be made dense.
    check_outputs(table.n_rows, table.n_columns)
    return table, flat


def _encode_numbers(table: Table, positions: list[int], task: Task) -> Array:
    is_multilabel = task == "multilabel"
    labels = table.numbers(
        positions,
        "A y of several columns must hold 0 or 1 for each label."
        if is_multilabel
        else "A regression target must be numbers; for classes, use a classifier.",
    )
    if is_sparse(labels):
        labels = labels.toarray()
    if not isinstance(labels, np.ndarray):
        return labels  # On a device.
    wrong = (labels != 0) & (labels != 1) & ~np.isnan(labels) if is_multilabel else np.isinf(labels)
    if wrong.any():
        row, j = np.unravel_index(wrong.argmax(), wrong.shape)
        where = f"{labels[row, j]} in row {row} of {table.label(positions[j])}"
        if is_multilabel:
            raise DataError(
                f"Found {where}. A y of several columns must hold 0, 1 or NaN for each label. For "
                "continuous targets use a regressor; for several classes, one model per column."
            )
        raise DataError(f"Found an infinite label, {where}. Use NaN to leave a label out.")
    return np.ascontiguousarray(labels)


def _class_column(column: Column) -> tuple[Column, HostArray]:
    """The coded column and its codes, if every row has a class."""
    column = column.coded()
    assert column.codes is not None
    missing = np.flatnonzero(column.codes < 0)
    if len(missing):
        raise DataError(
            f"Found {len(missing):,} missing class label(s) (NaN or null) in {column.label}, the "
            f"first in row {missing[0]}. Drop those rows."
        )
    return column, column.codes


def _class_levels(column: Column) -> list[Any]:
    column, _ = _class_column(column)
    if column.kind not in ("number", "text"):
        raise DataError(
            f"Unknown label type: found {column.example()} in {column.label}. Class labels must "
            "be text, whole numbers or booleans."
        )
    if column.kind == "number":
        numbers = column.values.astype(np.float64)
        if np.isinf(numbers).any():
            raise DataError(f"Found an infinite label in {column.label}.")
        if len(fractions := numbers[numbers != np.floor(numbers)]):
            raise DataError(
                f"Unknown label type: found continuous values such as {fractions[0]} in "
                f"{column.label}. Use a regressor, or give classes as text or whole numbers."
            )
    return column.levels()


def _pool_classes(parts: tuple[list[Any], ...]) -> HostArray:
    # The widest type on any rank wins, as it would if the parts were joined.
    types = {type(level) for part in parts for level in part}
    widest = next(candidate for candidate in (str, float, int, bool) if candidate in types)
    classes = sorted(map(widest, pool_levels(parts, "y")))
    if len(classes) == 1:
        raise DataError(f"y has only one class, {classes[0]!r}, and a classifier needs two.")
    return _class_array(classes)


def _class_array(classes: list[Any]) -> HostArray:
    if isinstance(classes[0], float):
        return np.array([label + 0.0 for label in classes])  # Zero has one sign.
    # NumPy's strings drop trailing NUL characters, which could merge two classes.
    if isinstance(classes[0], str) and (strings := np.array(classes)).tolist() == classes:
        return strings
    return pack(classes)


def _interval_parts(text: str) -> tuple[float, float, str]:
    """The arguments of `pandas.Interval`, from text such as ``(0, 2.5]``."""
    left, right = (
        int(end) if end.lstrip("-").isdigit() else float(end) for end in text[1:-1].split(", ")
    )
    if not left <= right:
        raise ValueError(f"{text!r} is no interval.")
    return left, right, _CLOSED[text[0] + text[-1]]


def _are_classes(classes: list[Any], task: str, are_intervals: bool) -> bool:
    return (
        (len(classes) == 2 or (len(classes) > 2 and task == "multiclass"))
        and set(map(type, classes)) in ({str}, {float}, {int}, {bool})
        and is_increasing(list(map(_interval_parts, classes)) if are_intervals else classes)
    )


def _encode_classes(column: Column, classes: HostArray) -> HostArray:
    column, codes = _class_column(column)
    known, levels = classes.tolist(), column.values.tolist()
    positions = {label: position for position, label in enumerate(known)}
    if unseen := [level for level in levels if level not in positions]:
        raise DataError(
            f"Found classes in {column.label} that training did not see: {listed(unseen)}. "
            f"The classes are {listed(known)}."
        )
    return np.array([positions[level] for level in levels]).take(codes)

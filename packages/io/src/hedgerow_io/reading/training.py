"""Reads a file to train on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError, Roles
from hedgerow.toolkit import shown
from hedgerow_io.messages import option
from hedgerow_io.reading import text
from hedgerow_io.reading.conforming import as_partition, conformed
from hedgerow_io.reading.conversion import Conversion
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.dates import mostly_dates
from hedgerow_io.reading.file_data import TIME_AND_EVENT, FileData
from hedgerow_io.reading.formats import Content
from hedgerow_io.reading.holding import with_columns
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.per_row import per_sparse_row, read_per_row
from hedgerow_io.reading.purpose import is_among
from hedgerow_io.reading.roles import spelt_as

_MOST_FAULTS: Final = 5


@dataclass(frozen=True)
class ForTraining(Conversion):
    """Labelled rows whose types are inferred, but for the features' if there is a `schema`."""

    task: str | None = None  #: if it is known, it types the targets
    may_rank: bool = True  #: whether the queries of a LIBSVM file are read when `task` is unknown
    #: Python's argument. Unlike `roles.categorical` it has positions, and other ranks' names.
    categorical_features: tuple[str | int, ...] = ()

    def rows(self, content: Content, reader: CellReader) -> FileData:
        if isinstance(content, SparseRows):
            return self._sparse_rows(content)
        columns = content.table.column_names
        if self.task == "ranking" and not (self.roles.qid and len(self.roles.target) == 1):
            raise DataError("Ranking needs --qid COL, and one --target COL with the grades.")
        if not self.roles.labels:
            raise DataError(f"Name the column to predict, as in {option('target', columns[-1])}.")
        roles = spelt_as(self.roles, columns)
        features = roles.features_among(columns) if self.schema is None else []
        chosen = set(self.categorical_features)
        declared = [name for at, name in enumerate(features) if name in chosen or at in chosen]
        roles = replace(roles, categorical=(*roles.categorical, *declared))
        per_row = read_per_row(content.table, reader, roles)

        used = {*features, *roles.labels}
        table = content.table.select([name for name in columns if name in used])
        named_columns = zip(table.column_names, table.columns, strict=True)
        texts = [name for name, column in named_columns if text.is_text(column)]
        if isinstance(content, Cells):
            convert = partial(_typed, reader, roles, self.task, per_row.get("timestamps"))
        else:
            convert, named = partial(_from_text, reader, roles), {*roles.categorical, *roles.labels}
            may_be_dates = set(texts) - named if content.dates_are_text else ()
            texts = [
                name
                for name in texts
                if name in roles.numeric or (name in may_be_dates and _has_dates(table[name]))
            ]
        table = with_columns(table, _converted(table.select(texts), convert), self.options.cache)

        targets = table.select(roles.labels)
        for field in targets.schema:
            if pa.types.is_temporal(field.type) or pa.types.is_nested(field.type):
                raise DataError(
                    f"The target {shown(field.name)} holds {field.type}, not numbers or classes."
                )
        X = table.select(features)
        if self.schema is not None:
            taken = set(columns).difference(roles.features_among(columns))
            X = conformed(content, self.schema, reader, taken=list(taken))
        return FileData(
            features=X,
            targets=targets.rename_columns(TIME_AND_EVENT) if roles.time else targets,
            per_row=per_row,
            categorical=tuple(name for name in features if name in roles.categorical),
            has_classes=any(name in roles.categorical for name in roles.target),
            date_orders=reader.date_orders,
        )

    def partition(self, name: str, cells: pa.ChunkedArray, reader: CellReader) -> pa.ChunkedArray:
        given = vars(self.roles) | {"categorical": (*self.roles.categorical, *self._chosen_names)}
        roles = Roles(**{role: (name,) for role, own in given.items() if is_among(name, own)})
        if roles.labels or (self.schema is None and roles.features_among([name])):
            return _typed(reader, roles, self.task, None, name, cells)
        return as_partition(self.feature(name), name, cells, reader)

    def asks_for(self, name: str) -> bool:
        return super().asks_for(name) or name in self._chosen_names

    def needs_every_digit(self, name: str) -> bool:
        return super().needs_every_digit(name) or name in self._chosen_names

    @property
    def _chosen_names(self) -> list[str]:
        return [name for name in self.categorical_features if isinstance(name, str)]

    def _sparse_rows(self, content: SparseRows) -> FileData:
        task = self.task
        ranks = task == "ranking" or (task is None and self.may_rank and content.is_graded)
        per_row = per_sparse_row(content, self.roles, ranks)
        labels = content.targets(multi_label=task in (None, "classification"))
        labels = pa.table(list(map(_whole, labels.columns)), labels.column_names)
        if self.schema is None:
            return FileData(content.features_to_train(), labels, per_row)
        return FileData(
            content.features_for(self.schema, self.options.shift_index), labels, per_row
        )


def _converted(
    table: pa.Table, convert: Callable[[str, pa.ChunkedArray], pa.ChunkedArray]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Convert every column, and report several columns' errors at once to save the user reruns."""
    faults = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            yield name, convert(name, column)
        except DataError as fault:
            faults.append(str(fault))
            if len(faults) == _MOST_FAULTS:
                break
    if faults:
        raise DataError("\n".join(faults))


def _typed(
    reader: CellReader,
    roles: Roles,
    task: str | None,
    times: pa.Table | None,
    name: str,
    cells: pa.ChunkedArray,
) -> pa.ChunkedArray:
    """Parse text cells as their role demands, or else as most of them suggest."""
    is_target = name in roles.target
    is_number = is_target and task in ("regression", "ranking")
    if is_number or name in roles.numeric + roles.time:
        return reader.numbers(name, cells)
    if name in roles.categorical:
        return reader.categories(name, cells)
    if times is not None and name in roles.timestamps:
        return times[name]
    if not is_target:
        return reader.feature(name, cells)
    labels = reader.categories(name, cells) if task else reader.infer(name, cells)
    if text.is_text(labels):
        _refuse_markers(name, labels)
    return _whole(labels)


def _whole(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    """Make whole numbers integers, so that the classes 0 and 1 do not come back as 0.0 and 1.0."""
    try:
        return labels.cast(pa.int64()) if pa.types.is_floating(labels.type) else labels
    except pa.ArrowInvalid:
        return labels


def _has_dates(column: pa.ChunkedArray) -> bool:
    return mostly_dates(text.without_markers(text.trimmed(column, ())))


def _from_text(
    reader: CellReader, roles: Roles, name: str, column: pa.ChunkedArray
) -> pa.ChunkedArray:
    read = reader.numbers if name in roles.numeric else reader.infer
    return read(name, text.trimmed(column, reader.options.missing))


def _refuse_markers(name: str, labels: pa.ChunkedArray) -> None:
    """Raise if a label is a missing marker such as NA, which would otherwise become a class."""
    markers = pc.is_in(pc.utf8_lower(labels), pa.array(text.MISSING_MARKERS))
    if pc.any(markers).as_py():
        raise DataError(
            f"Column {shown(name)} has {text.first_where(labels, markers)}. Pass "
            f"{option('missing', labels.filter(markers)[0].as_py())} if it means missing, "
            f"or {option('categorical', name)} if it is a class."
        )

"""Reads a file to train on."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow._words import shown
from hedgerow.interfaces import DataError
from hedgerow_io.messages import flag
from hedgerow_io.reading import text
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.dates import mostly_dates
from hedgerow_io.reading.file_data import TIME_AND_EVENT, FileData
from hedgerow_io.reading.folders import DataFiles, reading
from hedgerow_io.reading.holding import held_columns
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.per_row import per_sparse_row, read_per_row
from hedgerow_io.reading.roles import Roles

_MOST_FAULTS = 5


def read_training(
    data: DataFiles, roles: Roles, task: str | None, options: ReadOptions, may_rank: bool = True
) -> FileData:
    """Read a training file. `task`, if it is known, types the targets."""
    folder = options.cache
    with reading(data, options, roles.labels) as (content, reader):
        if isinstance(content, SparseRows):
            ranks = task == "ranking" or (task is None and may_rank and content.is_graded)
            per_row = per_sparse_row(content, roles, ranks)
            labels = content.targets(multi_label=task in (None, "classification"))
            labels = _each_column(labels, lambda _, column: _whole(column), folder)
            return FileData(content.features_to_train(), labels, per_row).labelled(folder)

        columns = content.table.column_names
        if task == "ranking" and not (roles.qid and len(roles.target) == 1):
            raise DataError("Ranking needs --qid COL, and one --target COL with the grades.")
        if not roles.labels:
            raise DataError(f"Name the column to predict, as in {flag('--target', columns[-1])}.")
        roles = roles.spelt_as(columns)
        features = [name for name in columns if name not in roles.not_features]
        if not features:
            raise DataError("No column is left to predict from.")
        per_row = read_per_row(content.table, reader, roles)
        used = {*features, *roles.labels}
        table = content.table.select([name for name in columns if name in used])
        if isinstance(content, Cells):
            times = per_row.get("timestamps")
            table = _each_column(table, partial(_typed, reader, roles, task, times), folder)
        else:
            named = {*roles.categorical, *roles.labels}
            texts = [
                name
                for name in table.column_names
                if text.is_text(table[name])
                and (
                    name in roles.numeric
                    or (content.dates_are_text and name not in named and _has_dates(table[name]))
                )
            ]
            parsed = _each_column(table.select(texts), partial(_from_text, reader, roles), folder)
            table = pa.table(
                {name: (parsed if name in texts else table)[name] for name in table.column_names}
            )
        for field in table.select(roles.labels).schema:
            if pa.types.is_temporal(field.type) or pa.types.is_nested(field.type):
                raise DataError(
                    f"The target {shown(field.name)} holds {field.type}, not numbers or classes."
                )
        targets = table.select(roles.labels)
        rows = FileData(
            features=table.select(features),
            targets=targets.rename_columns(TIME_AND_EVENT) if roles.time else targets,
            per_row=per_row,
            categorical=tuple(name for name in features if name in roles.categorical),
            has_classes=any(name in roles.categorical for name in roles.target),
        ).labelled(folder)
        _check_ties_vary(rows)
        return rows


def _check_ties_vary(rows: FileData) -> None:
    """Raise if all rows are of one group or of one time, so that none could be held out."""
    for role in ("groups", "timestamps"):
        if role in rows.per_row:
            column, name = rows.per_row[role].column(0), rows.per_row[role].column_names[0]
            if pc.all(pc.equal(column, column[0])).as_py():
                raise DataError(
                    f"The column {shown(name)} has one value in all rows, which is too few for "
                    f"--{role} to hold any out. Name another column, or leave out --{role}."
                )


def _each_column(
    table: pa.Table, convert: Callable[[str, pa.ChunkedArray], pa.ChunkedArray], folder: Path | None
) -> pa.Table:
    """Convert every column, and report several columns' errors at once to save the user reruns."""

    def columns() -> Iterator[tuple[str, pa.ChunkedArray]]:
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

    return held_columns(columns(), folder)


def _typed(
    reader: CellReader,
    roles: Roles,
    task: str | None,
    times: pa.Table | None,
    name: str,
    cells: pa.ChunkedArray,
) -> pa.ChunkedArray:
    is_target = name in roles.target
    is_number = is_target and task in ("regression", "ranking")
    if is_number or name in roles.numeric + roles.time:
        return reader.numbers(name, cells)
    if name in roles.categorical:
        return reader.categories(name, cells)
    if times is not None and name in roles.timestamps:
        return times[name]
    if not is_target:
        return reader.infer(name, cells)
    labels = reader.categories(name, cells) if task else reader.infer(name, cells)
    if text.is_text(labels):
        _refuse_markers(name, labels)
    return _whole(labels)


def _whole(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers as integers, so that the classes 0 and 1 do not come back as 0.0 and 1.0."""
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
            f"{flag('--missing', labels.filter(markers)[0].as_py())} if it means missing, "
            f"or {flag('--categorical', name)} if it is a class."
        )

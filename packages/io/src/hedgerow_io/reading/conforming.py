"""Reads a file with the columns and types of a model, or of the file that is training one."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Final

import pyarrow as pa

from hedgerow._data import Feature
from hedgerow._words import counted
from hedgerow.interfaces import DataError
from hedgerow_io.messages import note
from hedgerow_io.reading import text
from hedgerow_io.reading.categories import match_texts, note_unseen
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.csv_layout import numbered_name
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.folders import Content, DataFiles, reading
from hedgerow_io.reading.holding import held_columns
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.names import find_columns
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.per_row import check_filled, per_sparse_row, read_per_row
from hedgerow_io.reading.roles import Roles
from hedgerow_io.reading.shape import Shape
from hedgerow_io.reading.typed import Typed, plain

_NO_ROLES: Final = Roles()


def read_features(
    data: DataFiles, shape: Shape, options: ReadOptions, roles: Roles = _NO_ROLES
) -> FileData:
    """Read the features of every row for prediction, and any margins that `roles` name."""
    with _reading(data, shape, options, []) as (content, reader):
        rows = _conforming(content, reader, shape, [], roles)
        check_filled(rows.per_row)
        return rows


def read_labelled(
    data: DataFiles, shape: Shape, options: ReadOptions, roles: Roles = _NO_ROLES
) -> FileData:
    """Read the labelled rows. Any labels in `roles` override the columns' names in `shape`."""
    if roles.labels and len(roles.labels) != (count := len(shape.label_names)):
        raise DataError(f"The model has {counted(count, 'target')}. Pass --target for each.")
    targets = roles.labels or shape.label_names
    with _reading(data, shape, options, targets) as (content, reader):
        return _conforming(content, reader, shape, targets, roles).labelled(options.cache)


def _reading(
    data: DataFiles, shape: Shape, options: ReadOptions, targets: Sequence[str]
) -> AbstractContextManager[tuple[Content, CellReader]]:
    options = replace(options, missing=(*shape.schema.missing_markers, *options.missing))
    return reading(data, options, [*(shape.schema.names or ()), *targets])


def _conforming(
    content: Content,
    reader: CellReader,
    shape: Shape,
    targets: Sequence[str],
    roles: Roles,
) -> FileData:
    names, is_ranked = shape.schema.names or (), bool(targets) and shape.targets.task == "ranking"
    roles = Roles(weight=roles.weight, qid=roles.qid, base_margin=roles.base_margin)
    if isinstance(content, SparseRows):
        if names or roles.weight or reader.options.keep:
            option = "--keep" if reader.options.keep else "--weight"
            raise DataError(f"LIBSVM has no column names, which this model or {option} needs.")
        per_row = per_sparse_row(content, replace(roles, qid=()), is_ranked)
        labels = pa.table({})
        if targets:
            multi_label = shape.targets.task == "multilabel"
            labels = content.targets(shape.label_names, multi_label=multi_label)
        features = content.features_for(shape.schema, reader.options.shift_index)
        return FileData(features, _labels(labels, shape, reader), per_row)

    table = content.table
    option = "--time and --event" if shape.targets.task == "survival" else "--target"
    target_columns = find_columns(targets, table.column_names, f"the model or {option}")
    if is_ranked:
        qid = find_columns(roles.qid or ["qid"], table.column_names, "the model or --qid")
        roles = replace(roles, qid=tuple(qid))
    roles = roles.spelt_as(table.column_names)
    kept = list(dict.fromkeys(find_columns(reader.options.keep, table.column_names, "--keep")))
    taken = [*target_columns, *roles.weight, *roles.qid, *roles.columns_of("base_margin")]
    feature_columns = _feature_columns(content, shape, taken, kept)
    carried = tuple((name, _decoded(table[name])) for name in kept)
    for name in filter(reader.options.keeps, feature_columns if reader.options.missing else ()):
        marked = plain(table[name], reader.options.missing)
        table = table.set_column(table.column_names.index(name), name, marked)
    return FileData(
        _conformed(table.select(feature_columns), shape.schema.columns, reader),
        _labels(table.select(target_columns), shape, reader),
        read_per_row(content.table, reader, roles),
        carried=carried,
    )


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A Feather file cannot hold batches with different dictionaries."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _feature_columns(
    content: Cells | Typed, shape: Shape, taken: list[str], kept: list[str]
) -> list[str]:
    """The file's column for each feature: by name, or by position where a side has no names."""
    names, count = list(shape.schema.names or ()), len(shape.schema)
    numbered = isinstance(content, Cells) and content.layout.numbered
    if names and not numbered:
        return find_columns(names, content.table.column_names, "the model")

    labels = shape.label_names
    columns: list[str] = content.table.column_names
    # Without a header, columns are numbered differently when the targets are left out.
    if not taken and len(columns) == count:
        rest = columns
    elif names and set(names + labels) <= set(map(numbered_name, range(len(columns)))):
        return names
    else:
        rest = [column for column in columns if column not in taken + labels]
        rest = rest if len(rest) == count else [column for column in rest if column not in kept]
    if len(rest) != count:
        raise DataError(
            f"The model has {counted(count, 'feature')} and the file "
            f"{counted(len(rest), 'column')} for them, with no names to match them by. "
            + ("Name the columns with --names A,B,C." if names else "Remove the others.")
        )
    note("Matched the file's columns to the model's features by position.")
    return rest


def _conformed(table: pa.Table, wanted: Sequence[Feature], reader: CellReader) -> pa.Table:
    """Convert each column of `table` to its feature in `wanted`. The table may have no columns."""
    columns = zip(wanted, table.column_names, table.columns, strict=False)
    conformed = (
        (own.name or str(at), _as_feature(own, name, cells, reader))
        for at, (own, name, cells) in enumerate(columns)
    )
    return held_columns(conformed, reader.options.cache)


def _as_feature(
    feature: Feature, name: str, column: pa.ChunkedArray, reader: CellReader
) -> pa.ChunkedArray:
    """Parse text as the feature's kind. The model itself refuses a stored type that is wrong."""
    if feature.kind == "text":
        column = read = match_texts(column, feature.categories)
    elif not text.is_text(column):
        return column
    else:
        column = text.trimmed(column, reader.options.missing)
        if feature.kind in ("datetime", "utc_datetime"):
            return reader.dates(name, column)
        if feature.kind != "number":
            return column
        if not feature.categories:
            return reader.numbers(name, column)
        column = text.without_markers(column)
        read = reader.codes(column)
    note_unseen(name, column, read, feature.categories)
    return read


def _labels(table: pa.Table, shape: Shape, reader: CellReader) -> pa.Table:
    """Convert the target columns to the model's label types. The model rejects a new class."""
    labels = {}
    for label, name, column in zip(shape.labels, table.column_names, table.columns, strict=False):
        if shape.targets.task == "survival" and label.name == "event" and text.is_text(column):
            column = reader.infer(name, column)
        labels[label.name] = (
            match_texts(column, label.categories)
            if label.kind == "text"
            else _as_feature(Feature(name, "number"), name, column, reader)
        )
    return pa.table(labels)

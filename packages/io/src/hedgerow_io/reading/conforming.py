"""Reads a file with the columns and types of a model, or of the file that is training one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.interfaces import DataError, Roles
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import Feature, Schema, Targets
from hedgerow_io.messages import note, option
from hedgerow_io.reading import text
from hedgerow_io.reading.categories import as_classes, as_texts, known_texts
from hedgerow_io.reading.conversion import Conversion
from hedgerow_io.reading.csv_cells import Cells
from hedgerow_io.reading.csv_layout import numbered_name
from hedgerow_io.reading.file_data import TIME_AND_EVENT, FileData
from hedgerow_io.reading.formats import Content
from hedgerow_io.reading.holding import with_columns
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.names import find_columns
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.per_row import per_sparse_row, read_per_row
from hedgerow_io.reading.roles import columns_by_role, spelt_as
from hedgerow_io.reading.typed import Typed, plain


@dataclass(frozen=True)
class ForModel(Conversion):
    """Rows to predict, or to score if `roles` name a target."""

    schema: Schema
    targets: Targets

    @classmethod
    def predicting(
        cls, schema: Schema, targets: Targets, options: ReadOptions, roles: Roles
    ) -> Self:
        """Read the features of every row, and any margins that `roles` name."""
        return cls(roles, with_markers_of(schema, options), schema, targets)

    @classmethod
    def scoring(cls, schema: Schema, targets: Targets, options: ReadOptions, roles: Roles) -> Self:
        """Read the labelled rows. Any labels in `roles` override the names that the model has."""
        usual = label_names(targets)
        if roles.labels and len(roles.labels) != len(usual):
            raise DataError(
                f"The model has {counted(len(usual), 'target')}. Pass --target for each."
            )
        needed = Roles(
            target=roles.labels or tuple(usual),
            weight=roles.weight,
            qid=roles.qid or (("qid",) if targets.task == "ranking" else ()),
            base_margin=roles.base_margin,
        )
        return cls.predicting(schema, targets, options, needed)

    def rows(self, content: Content, reader: CellReader) -> FileData:
        if isinstance(content, SparseRows):
            return self._sparse_rows(content, reader)
        table, roles, columns = content.table, self.roles, content.table.column_names
        asker = "--time and --event" if self.targets.task == "survival" else "--target"
        target_columns = find_columns(roles.target, columns, f"the model or {asker}")
        find_columns(roles.qid, columns, "the model or --qid")
        roles = spelt_as(replace(roles, target=()), columns)
        kept = find_columns(self.options.keep, columns, option("keep"))
        taken = [
            *target_columns,
            *(name for own in columns_by_role(roles).values() for name in own),
        ]
        labels = label_names(self.targets)
        return FileData(
            features=conformed(content, self.schema, reader, taken=taken, labels=labels, kept=kept),
            targets=self._labels(table.select(target_columns), reader),
            per_row=read_per_row(table, reader, roles),
            # A Feather file of predictions cannot hold batches with different dictionaries.
            carried={name: text.decoded(table[name]) for name in kept},
        )

    def partition(self, name: str, cells: pa.ChunkedArray, reader: CellReader) -> pa.ChunkedArray:
        return as_partition(self.feature(name), name, cells, reader)

    def _sparse_rows(self, content: SparseRows, reader: CellReader) -> FileData:
        roles, task = self.roles, self.targets.task
        if roles.weight or self.options.keep:
            asker = option("keep" if self.options.keep else "weight")
            raise DataError(f"LIBSVM has no column names, which {asker} needs.")
        features = content.features_for(self.schema, self.options.shift_index)
        per_row = per_sparse_row(content, replace(roles, target=(), qid=()), bool(roles.qid))
        labels = pa.table({})
        if roles.target:
            labels = content.targets(label_names(self.targets), multi_label=task == "multilabel")
        return FileData(features, self._labels(labels, reader), per_row)

    def _labels(self, table: pa.Table, reader: CellReader) -> pa.Table:
        """Convert the target columns to the model's label types. The model rejects a new class."""
        classes = () if self.targets.classes is None else tuple(self.targets.classes.tolist())
        labels = {}
        for label, name in zip(label_names(self.targets), table.column_names, strict=False):
            column = table[name]
            if self.targets.task == "survival" and label == "event" and text.is_text(column):
                column = reader.infer(name, column)
            if classes and isinstance(classes[0], str):
                labels[label] = as_classes(column, Feature(name, "text", classes))
            else:
                labels[label] = _as_feature(Feature(name, "number"), name, column, reader)
        return pa.table(labels)


def label_names(targets: Targets) -> list[str]:
    """Return the columns of a file that hold the labels, unless options name others."""
    if targets.task == "survival":
        return TIME_AND_EVENT
    return list(targets.names or targets.column_names)


def with_markers_of(schema: Schema, options: ReadOptions) -> ReadOptions:
    """Return the options with the markers of missing values that the training file had."""
    return replace(options, missing=(*schema.missing_markers, *options.missing))


def as_partition(
    feature: Feature | None, name: str, cells: pa.ChunkedArray, reader: CellReader
) -> pa.ChunkedArray:
    """Parse folders' values for a feature. Categories are left until their rows are counted."""
    return cells if not feature or feature.categories else _as_feature(feature, name, cells, reader)


def conformed(
    content: Cells | Typed,
    schema: Schema,
    reader: CellReader,
    *,
    taken: Sequence[str],
    labels: Sequence[str] = (),
    kept: Sequence[str] = (),
) -> pa.Table:
    """Return the file's column for each feature, with the feature's name and type.

    Where columns are matched by position, those that are `taken` for other roles do not count, nor
    those with the names of the model's `labels`, nor, if there are still too many, the `kept` ones.
    """
    names = _feature_columns(content, schema, taken, labels, kept) if len(schema) else []
    table, features = content.table.select(names), dict(zip(names, schema.columns, strict=True))

    def convert(name: str) -> pa.ChunkedArray:
        column = plain(table[name], reader.options.missing) if name in kept else table[name]
        return _as_feature(features[name], name, column, reader)

    changing = [
        name
        for name, column in zip(names, table.columns, strict=True)
        if features[name].kind == "text" or text.is_text(column) or name in kept
    ]
    table = with_columns(table, ((name, convert(name)) for name in changing), reader.options.cache)
    return table.rename_columns([own.name or str(at) for at, own in enumerate(schema.columns)])


def _feature_columns(
    content: Cells | Typed,
    schema: Schema,
    taken: Sequence[str],
    labels: Sequence[str],
    kept: Sequence[str],
) -> list[str]:
    """Find each feature's column: by name, or by position where a side has no names."""
    names, count = list(schema.names or ()), len(schema)
    columns: list[str] = content.table.column_names
    if names and not (isinstance(content, Cells) and content.layout.numbered):
        return find_columns(names, columns, "the model")

    # Without a header, columns are numbered differently when the targets are left out.
    if not taken and len(columns) == count:
        rest = columns
    elif names and {*names, *labels} <= set(map(numbered_name, range(len(columns)))):
        return names
    else:
        rest = [column for column in columns if column not in (*taken, *labels)]
        rest = rest if len(rest) == count else [column for column in rest if column not in kept]
    if len(rest) != count:
        remedy = f"Name the columns with {option('names', like='A,B,C')}."
        raise DataError(
            f"The model has {counted(count, 'feature')} and the file "
            f"{counted(len(rest), 'column')} for them, with no names to match them by. "
            + (remedy if names else "Remove the others.")
        )
    note("Matched the file's columns to the model's features by position.")
    return rest


def _as_feature(
    feature: Feature, name: str, column: pa.ChunkedArray, reader: CellReader
) -> pa.ChunkedArray:
    """Parse text as the feature's kind. The model itself refuses a stored type that is wrong."""
    if feature.kind == "text":
        if pa.types.is_binary(column.type) or isinstance(column.type, pa.BaseExtensionType):
            return column  # The model has its own spelling of bytes and of pandas' intervals.
        column = as_texts(column, feature)
        if not feature.is_open:
            reader.unseen[name].add(column, known_texts(column, feature))
        return column
    if not text.is_text(column):
        return column
    column = text.trimmed(column, reader.options.missing)
    if feature.kind in ("datetime", "utc_datetime"):
        return reader.dates(name, column, usual_order=feature.date_order)
    if feature.kind != "number":
        return column
    if not feature.categories:
        return reader.numbers(name, column)
    codes = reader.codes(column := text.without_markers(column))
    numbers = codes.cast(pa.int8()) if pa.types.is_boolean(codes.type) else codes
    reader.unseen[name].add(column, pc.is_in(numbers, pa.array(feature.categories)))
    return codes

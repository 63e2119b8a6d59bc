"""LIBSVM files: a label, then `index:value` pairs. Index i is column i, in every file."""

import codecs
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from hedgerow.interfaces import DataError, HostArray
from hedgerow.toolkit import counted, shown
from hedgerow.toolkit.data import MAX_FEATURES, check_outputs, marked_numbers
from hedgerow.toolkit.models import Schema
from hedgerow_io.messages import note, option

_ROW = re.compile(rb"([-+.,\de]+(:[.\de]+)?\s+)?(qid:\d+\s+)?\d+:[^\s,;|:]+(\s+\d+:|$)", re.I)
_BARE_LABEL = re.compile(rb"[-+.,\de]*", re.I)
_LABEL = "label"
_NO_WEIGHTS = "LIBSVM's label:weight is not read. Use CSV or Parquet, with a column of weights."
_SEVERAL_TARGETS = (
    "Labels joined by commas, such as 0,3, list the classes of a multi-label row. "
    "For several regression targets use CSV or Parquet."
)


@dataclass(frozen=True)
class SparseRows:
    """The rows of LIBSVM files."""

    features: sparse.csr_matrix
    labels: list[tuple[float, ...]]
    queries: pa.ChunkedArray  #: null for a row with no qid

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Return several files' rows as one, as wide as the widest."""
        width = max(part.features.shape[1] for part in parts)
        for part in parts:
            part.features.resize(len(part.labels), width)
        return cls(
            features=sparse.vstack([part.features for part in parts], format="csr"),
            labels=[own for part in parts for own in part.labels],
            queries=pa.chunked_array([own for part in parts for own in part.queries.chunks]),
        )

    @property
    def is_graded(self) -> bool:
        """Whether these are queries whose rows could be ranked."""
        has_queries = self.queries.null_count < len(self.queries)
        return has_queries and all(len(own) == 1 and own[0] >= 0 for own in self.labels)

    def features_to_train(self) -> sparse.csr_matrix:
        """Return the features. If index 0 is unused, column 0 is all NaN to record that."""
        if self._has_zero:
            return self.features
        unused = sparse.csr_matrix(np.full((self.features.shape[0], 1), np.nan))
        return sparse.hstack([unused, self.features[:, 1:]], format="csr")

    def features_for(self, schema: Schema, shift: int | None) -> sparse.csr_matrix:
        """Return the features at a model's width: a file is only as wide as its last index."""
        if schema.names:
            raise DataError("LIBSVM has no column names, which this model needs.")
        if shift is None:
            self._check_base(schema)
        elif shift < 0 and self._has_zero:
            raise DataError(
                f"The file has index 0, which {option('shift_index', -1)} cannot lower."
            )
        rows, width = self.features.shape[0], len(schema)
        indices = self.features.indices + (shift or 0)
        if beyond := int((indices >= width).sum()):
            note(f"Ignored {counted(beyond, 'value')} past the model's last index, {width - 1}.")
        shape = (rows, max(width, self.features.shape[1] + 1))
        shifted = sparse.csr_matrix((self.features.data, indices, self.features.indptr), shape)
        shifted.resize((rows, width))
        return shifted

    @property
    def _has_zero(self) -> bool:
        return bool((self.features.indices == 0).any())

    def _check_base(self, schema: Schema) -> None:
        trained_with_zero = schema.columns[0].kind != "empty"
        if self._has_zero and not trained_with_zero:
            raise DataError(
                "This file has index 0 and the training file did not. Pass "
                f"{option('shift_index', 1)} if it counts from 0 where that one counted from 1, or "
                f"{option('shift_index', 0)} if they agree."
            )
        if trained_with_zero and self.features.nnz and not self._has_zero:
            raise DataError(
                "The model's columns count from 0, and this file has no index 0. Pass "
                f"{option('shift_index', -1)} if it counts from 1, or {option('shift_index', 0)} "
                "if they agree."
            )

    def targets(self, names: list[str] | None = None, *, multi_label: bool) -> pa.Table:
        """Return a column of labels, or a 0/1 column for each if rows may and do list several.

        `names` are the targets of a model, when there is one to agree with.
        """
        counts = {len(labels) for labels in self.labels}
        if counts <= {0}:
            raise DataError(f"The rows have no labels, or labels with weights. {_NO_WEIGHTS}")
        if not multi_label and (max(counts) > 1 or len(names or ()) > 1):
            raise DataError(_SEVERAL_TARGETS)
        if not multi_label or (not names and max(counts) == 1):
            if counts != {1}:
                row = next(i for i, labels in enumerate(self.labels, 1) if len(labels) != 1)
                raise DataError(f"Row {row} needs exactly one label.")
            return pa.table({names[0] if names else _LABEL: [label for (label,) in self.labels]})
        return self._indicators(names)

    def _indicators(self, names: list[str] | None) -> pa.Table:
        seen = sorted({label for labels in self.labels for label in labels})
        if not all(label.is_integer() and label >= 0 for label in seen):
            raise DataError(_SEVERAL_TARGETS)
        name_of = {label: f"{_LABEL}{label:.0f}" for label in seen}
        names = names or list(name_of.values())
        check_outputs(len(self.labels), len(names))
        columns = {name: np.zeros(len(self.labels), np.int8) for name in names}
        if columns.keys().isdisjoint(name_of.values()):
            raise DataError("None of the file's labels is among the model's targets.")
        for row, labels in enumerate(self.labels):
            for label in labels:
                if name_of[label] in columns:
                    columns[name_of[label]][row] = 1
        return pa.table(columns)


def looks_like_libsvm(start: bytes) -> bool:
    """Return whether the first line with more than a label goes on with `index:value` pairs."""
    for line in start.removeprefix(codecs.BOM_UTF8).splitlines():
        content = line.partition(b"#")[0].strip()
        if not _BARE_LABEL.fullmatch(content):
            return _ROW.match(content) is not None
    return False


def read_libsvm(stream: io.BufferedReader, missing: Sequence[str]) -> SparseRows:
    """Read a whole file into memory, with NaN for the numbers that `missing` lists."""
    if 0 in (marked := marked_numbers(missing)):
        raise DataError("LIBSVM leaves out its zeros, so 0 cannot mean missing in it.")
    # scikit-learn ends a line only at a line feed, and passes over empty ones.
    content = stream.read().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    if not content or content.isspace():
        raise DataError("The file is empty.")
    try:
        try:
            features, labels, qid = _parse(content)
        except ValueError:
            features, labels, qid = _parse(b"\n".join(map(_by_rising_index, content.split(b"\n"))))
    except DataError:
        raise
    except (ValueError, OverflowError) as error:
        raise DataError(
            f"This is not valid LIBSVM ({error}). Each line is a number, then index:value pairs "
            f"with no index twice. For a table, pass {option('format', 'csv')}."
        ) from error
    if (last := int(features.indices.max(initial=0))) >= MAX_FEATURES:
        raise DataError(f"The file has index {last:,}, and the limit is {MAX_FEATURES:,} features.")
    features.data[np.isin(features.data, marked)] = np.nan
    return SparseRows(features, labels, _by_row(qid, content, len(labels)))


def _by_row(qid: HostArray, content: bytes, n_rows: int) -> pa.ChunkedArray:
    """Return each row's query or null. scikit-learn gives only those of rows that have one."""
    has_one = np.full(n_rows, len(qid) > 0)
    if 0 < len(qid) < n_rows:
        rows = (line.partition(b"#")[0].strip() for line in content.splitlines())
        has_one = np.array([b"qid:" in row for row in rows if row])
    values = np.zeros(n_rows, np.int64)
    values[has_one] = qid
    return pa.chunked_array([pa.array(values, mask=~has_one)])


def _parse(content: bytes) -> Any:
    # scikit-learn's default guesses the base from each file, which shifts every column of one
    # that happens not to use index 0.
    # It takes seconds to import, which no other format should pay.
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(content), zero_based=True, multilabel=True, query_id=True)


def _by_rising_index(line: bytes) -> bytes:
    fields = line.partition(b"#")[0].split()
    heads = [field for field in fields[:2] if b":" not in field or field.startswith(b"qid:")]
    pairs = fields[len(heads) :]
    if fields and b":" in fields[0] and not heads:
        index = fields[0].partition(b":")[0]
        later = [int(pair.partition(b":")[0]) for pair in pairs[1:]]
        # With no label to mark the start, the first pair may be a label and its weight.
        if not index.isdigit() or int(index) >= min(later, default=math.inf):
            raise DataError(f"A line starts with {shown(fields[0].decode())}. {_NO_WEIGHTS}")
    return b" ".join([*heads, *sorted(pairs, key=lambda pair: int(pair.partition(b":")[0]))])

"""Counting later rows as the training rows were counted, one batch after another."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Final, Self

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Features, Floats, Sums
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.toolkit.data import Column
from hedgerow.toolkit.profiles import (
    FeatureProfile,
    Profile,
    Table,
    encoded_batches,
    find_columns,
    outputs_for,
)

#: Evenly spaced rows are kept, to tell a change of unit and for the predictions: up to this many,
#: with up to so many values.
_KEPT_ROWS, _KEPT_CELLS = 4096, 2**22

#: The commonest of a column's new categories that are remembered from batch to batch.
_KEPT_CATEGORIES: Final = 100


@dataclass
class FeatureTally:
    """One feature's counts among the later rows, beside those among the training rows."""

    trained: FeatureProfile
    is_categorical: bool
    counts: Sums  #: for each of the marks of `trained`
    n_missing: int = 0
    n_unknown: int = 0  #: the rows with a category that the model lacks
    unknown: Counter[Any] = field(default_factory=Counter)

    def add(self, values: Floats, column: Column | None, n_zeros: int = 0) -> None:
        """Count encoded values, and zeros that a sparse matrix leaves out.

        Only the values' `column` tells a new category from a missing one.
        """
        are_missing = np.isnan(values)
        self.counts += counts_at(self.trained.marks, values, self.is_categorical)
        self.counts += n_zeros * counts_at(self.trained.marks, np.zeros(1), self.is_categorical)
        if column is not None and column.kind != "empty":
            coded = column.coded()
            assert coded.codes is not None
            codes = coded.codes[are_missing & (coded.codes >= 0)]
            counts = np.bincount(codes)
            common = (-counts).argsort(stable=True)[
                : min(_KEPT_CATEGORIES, np.count_nonzero(counts))
            ]
            found = zip(coded.values[common].tolist(), counts[common].tolist(), strict=True)
            self.unknown = Counter(
                dict((self.unknown + Counter(dict(found))).most_common(_KEPT_CATEGORIES))
            )
            self.n_unknown += len(codes)
            are_missing &= coded.codes < 0
        self.n_missing += int(np.count_nonzero(are_missing))


def counts_at(marks: Floats, values: Floats, is_categorical: bool = False) -> Sums:
    """Return how many values are at most each mark, or for categories are equal to it."""
    values = np.sort(values)
    counts = values.searchsorted(marks, "right")
    return counts - values.searchsorted(marks) if is_categorical else counts


class Tally:
    """The counts of all the rows so far. Its memory does not grow with them."""

    def __init__(self, model: Model, profile: Profile) -> None:
        self._model, self.n_rows, levels = model, 0, model.schema.n_categories
        self.features = {
            number: FeatureTally(own, bool(levels[number]), np.zeros(len(own.marks), np.int64))
            for number, own in profile.by_feature().items()
        }
        self._n_outputs, self._stride = profile.predictions.shape[1], 1
        # Every `_stride`th row, with its counted features and then its predictions.
        self._kept = np.empty((0, len(self.features) + self._n_outputs))
        self._most_kept = min(_KEPT_ROWS, _KEPT_CELLS // (self._kept.shape[1] + 1) + 1)
        self._places = {number: at for at, number in enumerate(self.features)}

    @classmethod
    def of(cls, model: Model, profile: Profile, X: Any) -> Self:
        """Count a table, or whatever `predict_batches` reads."""
        model = replace(model, unknown_category="missing")
        tally = cls(model, profile)
        for table, encoded in encoded_batches(model, X):
            tally._add(table, encoded)
        return tally

    def _add(self, table: Table, encoded: Features) -> None:
        """Count a batch, which is given as it came and as the model encodes it."""
        if not table.n_rows:
            return
        while self.n_rows + table.n_rows > self._stride * self._most_kept:
            self._stride, self._kept = 2 * self._stride, self._kept[::2]
        rows = slice(-self.n_rows % self._stride, None, self._stride)
        numbers, columns = list(self.features), self._columns_with_categories(table)
        by_column = encoded[:, numbers].tocsc() if is_sparse(encoded) else None
        for at, (number, tally) in enumerate(self.features.items()):
            if by_column is None:
                values = encoded[:, number].astype(np.float64)
                tally.add(values, table.column(columns[number]) if number in columns else None)
            else:
                stored = by_column.data[by_column.indptr[at] : by_column.indptr[at + 1]]
                tally.add(stored.astype(np.float64), None, n_zeros=table.n_rows - len(stored))
        if (some := encoded[rows]).shape[0]:
            kept = some[:, numbers].toarray() if is_sparse(some) else some[:, numbers]
            if self._n_outputs:
                kept = np.hstack((kept, outputs_for(self._model, some)[:, : self._n_outputs]))
            self._kept = np.concatenate((self._kept, kept))
        self.n_rows += table.n_rows

    def some_values(self, number: int) -> Floats:
        """Return a sample of a feature's values that are not missing."""
        values = self._kept[:, self._places[number]]
        return values[~np.isnan(values)]

    @property
    def some_predictions(self) -> Floats:
        """A (rows, outputs) sample of the predictions, for the outputs that the profile has."""
        return self._kept[:, len(self.features) :]

    def _columns_with_categories(self, table: Table) -> dict[int, int]:
        """Return by feature the table's position of each counted column of text or categories."""
        schema, features = self._model.schema, self._model.schema.features
        numbers = [
            number
            for number in self.features
            if features[number].categories or features[number].is_open
        ]
        positions = schema.places.searchsorted(numbers).tolist()
        if schema.names and table.names:
            positions = find_columns([schema.names[at] for at in positions], table.names, "X")
        return dict(zip(numbers, positions, strict=True))

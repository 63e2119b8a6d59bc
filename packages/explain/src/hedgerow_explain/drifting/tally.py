"""Counting later rows as the training rows were counted, one batch after another."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Features, Floats, Sums
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.toolkit.data import Column
from hedgerow.toolkit.profiles import FeatureProfile, Profile, Table, find_columns, outputs_for

#: Up to this many evenly spaced rows are kept, to tell a change of unit and for the predictions.
_KEPT_ROWS: Final = 4096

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

    def add(self, values: Floats, column: Column | None) -> None:
        """Count encoded values. Only their `column` tells a new category from a missing one."""
        are_missing = np.isnan(values)
        self.counts += counts_at(self.trained.marks, values, self.is_categorical)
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

    def add(self, table: Table, encoded: Features) -> None:
        """Count a batch, which is given as it came and as the model encodes it."""
        if not table.n_rows:
            return
        while self.n_rows + table.n_rows > self._stride * _KEPT_ROWS:
            self._stride, self._kept = 2 * self._stride, self._kept[::2]
        rows = slice(-self.n_rows % self._stride, None, self._stride)
        by_column, kept = encoded.tocsc() if is_sparse(encoded) else encoded, []
        columns = self._columns_with_categories(table)
        for number, tally in self.features.items():
            values = by_column[:, number : number + 1]
            values = (values.toarray() if is_sparse(values) else values)[:, 0].astype(np.float64)
            tally.add(values, table.column(columns[number]) if number in columns else None)
            kept.append(values[rows].copy())
        if self._n_outputs and (some := encoded[rows]).shape[0]:
            kept += list(outputs_for(self._model, some).T[: self._n_outputs])
        if kept and len(kept[0]):
            self._kept = np.concatenate((self._kept, np.column_stack(kept)))
        self.n_rows += table.n_rows

    def some_values(self, number: int) -> Floats:
        """Return a sample of a feature's values that are not missing."""
        values = self._kept[:, list(self.features).index(number)]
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

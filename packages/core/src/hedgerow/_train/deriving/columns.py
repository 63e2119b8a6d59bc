"""Computing a schema's derived features for a set of rows, and adding them to its bins."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.derived import Derivation, TextScores
from hedgerow._dataset.raw_columns import RawColumns
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.widening import NewFeature, widened
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Cuts, Floats, HostArray, SingleRank

from .scores import OutOfFold


@dataclass(frozen=True)
class FeatureAdder:
    """Gives a fit's sets of rows the features of the model's schema. All ranks call it together."""

    fit: Fit[Any]  #: with the layout of the input columns
    schema: Schema
    opened: list[int]  #: the columns that were read without their categories

    def add(
        self,
        rows: Rows,
        dates: Mapping[int, Floats],
        out_of_fold: Mapping[int, OutOfFold],
        like: Cuts | int,
    ) -> Rows:
        """Return the rows with all features. `like` is the training set's cuts, or `max_bin`."""
        fit, schema, source = self.fit, self.schema, None
        if not (schema.derived or self.opened):
            return rows
        features: Iterable[NewFeature] = self._derived(rows.raw, dates, out_of_fold)
        # Only a fit that will find other cuts needs the values again.
        if rows.source is not None and (rows.table is None or fit.init_model is not None):
            features = list(features)
            values = {number: rows.by_given_row(own) for number, own, _ in features}
            source = rows.source._replace(schema=schema, derived=values)
        features = chain(self._categories(rows.raw), features)
        layout = replace(fit.layout, row_ranks=SingleRank()) if fit.has_own_cuts else fit.layout
        table = rows.table and widened(layout, rows.table, schema.places, features, like)
        return replace(rows, table=table, source=source, raw=RawColumns(), made={})

    def _categories(self, raw: RawColumns) -> Iterator[NewFeature]:
        for at in filter(self.fit.layout.columns.__contains__, self.opened):
            column = self.schema.columns[at]
            encode = partial(column.encode, unknown_category=self.fit.config.unknown_category)
            with self.fit.layout.row_ranks.together():
                codes = raw.map(at, encode, np.float32)
            yield NewFeature(int(self.schema.places[at]), codes, len(column.categories))

    def _derived(
        self, raw: RawColumns, dates: Mapping[int, Floats], out_of_fold: Mapping[int, OutOfFold]
    ) -> Iterator[NewFeature]:
        def values_of(own: Derivation) -> Iterable[HostArray]:
            column = self.schema.columns[at := own.columns[-1]]
            if column.is_date:
                return own.compute(*map(dates.get, own.columns))
            if isinstance(own, TextScores) and at in out_of_fold:
                return out_of_fold[at].values(raw, at)
            width = len(own.features(column))
            dtype = np.float64 if column.spelling else np.float32
            return raw.map(at, lambda cells: own.compute(column.reading(cells)), dtype, width)

        for own in self.schema.derived:
            if own.columns[-1] in self.fit.layout.columns:
                yield from map(NewFeature, self.schema.numbers_of(own), values_of(own))

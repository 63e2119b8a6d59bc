"""A model that predicts from the features that its trees split on, so that each can be varied."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, Features, Floats, Indices, Sums
from hedgerow.toolkit.encoding import Combination, Combiner
from hedgerow.toolkit.models import Feature, Schema
from hedgerow_explain.words import feature_name


@dataclass(frozen=True)
class EncodedModel:
    """The rounds that predict, on a matrix with a column for each feature that they use."""

    original: Model
    plain: Model  #: It takes that matrix, whose columns are called the features' *places*.
    used: Indices  #: the number of the feature at each place

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return the encoded form of a model."""
        trees = model.rounds(0, model.used_rounds)
        is_split = trees.feature != LEAF
        # A text's own feature stands for those derived from it, whether or not a tree uses it.
        schema, used = model.schema, np.unique(trees.feature[is_split])
        combined = {at for own in schema.combinations for at in own.columns}
        used = np.union1d(used, schema.places[[*schema.open_columns, *combined]])
        used = np.union1d(used, schema.combined_features).astype(np.int64)
        # A table cannot be without columns, even if no tree has a split.
        used = used if len(used) else np.zeros(1, np.int32)
        places = np.where(is_split, used.searchsorted(trees.feature), LEAF).astype(np.int32)
        plain = replace(
            model,
            schema=Schema.build(None, ["number"] * len(used), {}),
            trees=replace(trees, feature=places),
            best_iteration=None,
        )
        return cls(model, plain, used)

    def feature(self, place: int) -> Feature:
        """Return the kind and the categories of the feature at a place."""
        return self.original.schema.features[int(self.used[place])]

    def name(self, place: int) -> str:
        """Return the name of the feature at a place."""
        return feature_name(self.original, int(self.used[place]))

    def derivation(self, place: int) -> Any:
        """Return what computes the feature at a place, or None if it is an input column."""
        return self.original.schema.derived_features.get(int(self.used[place]), (None,))[0]

    @cached_property
    def shown_at(self) -> Indices:
        """(2, places): the places under which a reader sees each half of a place's effect.

        A text's scores and length mean nothing alone. They change with the text, and so are shown
        under the number that it spells or else under its column. Only a combination has two.
        """
        schema, shown = self.original.schema, np.arange(len(self.used), dtype=np.int32)
        for column in schema.open_columns:
            first, stop = self.used.searchsorted(schema.places[column : column + 2])
            kinds = {at: getattr(self.derivation(at), "kind", None) for at in range(first, stop)}
            of_text = [at for at, kind in kinds.items() if kind not in ("calendar", "days between")]
            shown[of_text] = next((at for at in of_text if kinds[at] == "spelled"), first)
        halves = np.tile(shown, (2, 1))
        for own, places in self._combinations.items():
            halves[:, places] = shown[self._column_places[list(own.columns)], None]
        return halves

    def shown_under(self, place: int) -> list[int]:
        """Return the places that are shown under this one alone, which it is among."""
        return list(np.flatnonzero((self.shown_at == place).all(axis=0)).tolist())

    @cached_property
    def shown_gains(self) -> Floats:
        """Each place's share of the gain, with that of all that is shown under it."""
        return np.bincount(self.shown_at.ravel(), np.tile(self.gains, 2), len(self.used)) / 2

    def recombined(self, features: Floats) -> Floats:
        """Bring a matrix's combinations into line with its changed columns, and return it."""
        return Combiner(self._combinations, self._column_places).fill(features)

    @cached_property
    def _combinations(self) -> dict[Combination, list[int]]:
        """The places of each combination's features."""
        schema = self.original.schema
        return {
            own: self.used.searchsorted(schema.numbers_of(own)).tolist()
            for own in schema.combinations
        }

    @cached_property
    def _column_places(self) -> Sums:
        """The place of each input column, if it has one."""
        return self.used.searchsorted(self.original.schema.places)

    @cached_property
    def gains(self) -> Floats:
        """Each place's share of the gain of all splits."""
        trees = self.plain.trees
        is_split = trees.feature != LEAF
        gains = np.bincount(trees.feature[is_split], trees.gain[is_split], len(self.used))
        return gains / (gains.sum() or 1.0)

    @cached_property
    def row_cost(self) -> float:
        """The work of predicting a row, in units of one small tree with one output."""
        trees = self.plain.trees
        depth_factor = max(1.0, np.log2(len(trees.feature) / max(1, len(trees))) - 6)
        per_tree = depth_factor + trees.values.shape[1] / 4
        return float(len(trees) * per_tree + 8 * len(self.plain.base_margin) + len(self.used))

    def outputs(self, features: Features, margins: Floats | None) -> Floats:
        """Return (rows, outputs) values or probabilities, as metrics take them."""
        model = self.plain
        if model.targets.are_classes:
            chances = model.predict_proba(features, base_margin=margins)
            return np.ascontiguousarray(chances[:, model.targets.task == "binary" :])
        has_spread = model.link_objective.has_spread
        found = model.predict(features, return_std=has_spread, base_margin=margins)
        return np.asarray(np.stack(found, -1) if has_spread else found).reshape(
            features.shape[0], -1
        )

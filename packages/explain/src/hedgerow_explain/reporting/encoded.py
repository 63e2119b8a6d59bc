"""A model that predicts from the features that its trees split on, so that each can be varied."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, Features, Floats, Indices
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
        used = np.union1d(trees.feature[is_split], model.schema.places[model.schema.open_columns])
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
        """For each place, the place under which a reader sees it.

        A text's scores and length mean nothing alone. They change with the text, and so are shown
        under the number that it spells or else under its column.
        """
        schema, shown = self.original.schema, np.arange(len(self.used), dtype=np.int32)
        for column in schema.open_columns:
            first, stop = self.used.searchsorted(schema.places[column : column + 2])
            kinds = {at: getattr(self.derivation(at), "kind", None) for at in range(first, stop)}
            of_text = [at for at, kind in kinds.items() if kind not in ("calendar", "days between")]
            shown[of_text] = next((at for at in of_text if kinds[at] == "spelled"), first)
        return shown

    def shown_under(self, place: int) -> list[int]:
        """Return the places that are shown under this one, which it is among."""
        return list(np.flatnonzero(self.shown_at == place).tolist())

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

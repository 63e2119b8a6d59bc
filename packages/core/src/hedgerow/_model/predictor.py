"""A fitted model's trees, made ready to predict on a back end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, Self

import numpy as np

from hedgerow.interfaces import VOTE_SCALE, Array, Features, Predictor, Trees
from hedgerow.interfaces.predictors import PredictingBackend

from .fitted import FittedModel
from .prediction import by_output, contiguous, initial_margins, mean_votes

#: For so few rows, a call for each output's trees costs more than the trees do.
_FEW_ROWS: Final = 8

#: The most values in a copy of the leaves that has one for every output.
_MOST_WIDENED: Final = 2**22


@dataclass(frozen=True)
class ModelPredictor:
    """Some of a model's rounds on one back end."""

    model: FittedModel
    backend: PredictingBackend
    predictors: list[tuple[slice, Predictor]]  #: with the outputs that each adds to
    n_rounds: int
    #: The trees of all the predictors, in turn.
    in_turn: Trees | None = field(default=None, kw_only=True)
    #: If the model `sums_exactly`, its leaves were divided by 2 to this power, to count as votes.
    exponent: int = field(default=0, kw_only=True)

    @classmethod
    def of(cls, model: FittedModel, backend: PredictingBackend, first: int, stop: int) -> Self:
        """Return a predictor of the rounds from `first` up to but not including `stop`."""
        trees, exponent = model.rounds(first, stop), 0
        if model.sums_exactly:
            exponent = math.frexp(model.trees.largest_leaf)[1]
            trees = replace(trees, values=np.ldexp(trees.values, -exponent))
        parts = by_output(trees, len(model.base_margin))
        predictors = [(outputs, backend.predictor(trees)) for outputs, trees in parts]
        return cls(model, backend, predictors, stop - first, in_turn=trees, exponent=exponent)

    def margins(self, features: Features) -> Array:
        """Return the (rows, outputs) margins, in the scaled units of training."""
        if self.model.aggregation == "mean":
            return mean_votes(self.backend, self.votes(features), self.n_rounds)
        if self.model.sums_exactly:
            return self.exact_margins(self.votes(features))
        margins = initial_margins(self.backend, self.model.base_margin, features.shape[0])
        if (alone := self._for_all_outputs(len(margins))) is not None:
            alone.add_margins(features, margins)
        else:
            self.add_margins(self._loaded(features), margins)
        return margins

    def add_margins(self, features: Features, margins: Array) -> None:
        for outputs, predictor in self.predictors:
            with contiguous(self.backend, margins, outputs) as some:
                predictor.add_margins(features, some)

    def votes(self, features: Features) -> Array:
        """Return the (rows, outputs) int64 sums of the leaves, which lie within [-1, 1]."""
        xp = self.backend.xp
        votes = xp.zeros((features.shape[0], len(self.model.base_margin)), dtype=xp.int64)
        if (alone := self._for_all_outputs(len(votes))) is not None:
            alone.add_votes(features, votes)
            return votes
        features = self._loaded(features)
        for outputs, predictor in self.predictors:
            with contiguous(self.backend, votes, outputs) as some:
                predictor.add_votes(features, some)
        return votes

    def exact_margins(self, votes: Array) -> Array:
        """Return the float64 margins of a model that `sums_exactly`, from its votes."""
        unit = math.ldexp(1 / VOTE_SCALE, self.exponent)
        return votes * unit + self.backend.to_device(self.model.base_margin)

    def leaves(self, features: Features) -> Array:
        """Return the (rows, trees) numbers of the leaves that the rows reach."""
        xp, features, parts = self.backend.xp, self._loaded(features), []
        for _, predictor in self.predictors:
            parts.append(xp.zeros((features.shape[0], self.n_rounds), dtype=xp.int32))
            predictor.descend(features, parts[-1])
        return xp.reshape(xp.stack(parts, axis=2), (features.shape[0], self.n_rounds * len(parts)))

    def _for_all_outputs(self, n_rows: int) -> Predictor | None:
        """Return one predictor for every output, if there is one that suits so many rows."""
        if len(self.predictors) == 1:
            return self.predictors[0][1]
        return self._widened if n_rows <= _FEW_ROWS else None

    @cached_property
    def _widened(self) -> Predictor | None:
        """A predictor of all the trees, whose leaves add nothing to the other outputs."""
        trees, width = self.in_turn, len(self.predictors)
        if trees is None or len(trees.values) * width > _MOST_WIDENED:
            return None
        n_leaves = np.diff(trees.leaf_offsets[trees.node_offsets])
        outputs = (np.arange(len(trees)) % width).repeat(n_leaves)
        # Adding a negative zero changes no bit of any number.
        values = np.where(outputs[:, None] == np.arange(width), trees.values, np.float32(-0.0))
        return self.backend.predictor(replace(trees, values=values))

    def _loaded(self, features: Features) -> Features:
        return self.backend.load_features(features) if len(self.predictors) > 1 else features


def staged_margins(
    model: FittedModel, backend: PredictingBackend, features: Features
) -> Iterator[Array]:
    """Yield the margins after each round that predicts. Each overwrites the one before."""
    margins = initial_margins(backend, model.base_margin, features.shape[0])
    features, votes = backend.load_features(features), 0
    for number in range(model.used_rounds):
        predictor = ModelPredictor.of(model, backend, number, number + 1)
        if model.sums_exactly:
            margins = predictor.exact_margins(votes := votes + predictor.votes(features))
        else:
            predictor.add_margins(features, margins)
        yield margins

"""A fitted model's trees, made ready to predict on a back end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from hedgerow.interfaces import Array, Features, Predictor
from hedgerow.interfaces.predictors import PredictingBackend

from .fitted import FittedModel
from .prediction import by_output, contiguous, initial_margins, mean_votes


@dataclass(frozen=True)
class ModelPredictor:
    """Some of a model's rounds on one back end."""

    model: FittedModel
    backend: PredictingBackend
    predictors: list[tuple[slice, Predictor]]  #: with the outputs that each adds to
    n_rounds: int

    @classmethod
    def of(cls, model: FittedModel, backend: PredictingBackend, first: int, stop: int) -> Self:
        """Return a predictor of the rounds from `first` up to but not including `stop`."""
        parts = by_output(model.rounds(first, stop), len(model.base_margin))
        predictors = [(outputs, backend.predictor(trees)) for outputs, trees in parts]
        return cls(model, backend, predictors, stop - first)

    def margins(self, features: Features) -> Array:
        """Return the (rows, outputs) margins, in the scaled units of training."""
        if self.model.aggregation == "mean":
            return mean_votes(self.backend, self.votes(features), self.n_rounds)
        margins = initial_margins(self.backend, self.model.base_margin, features.shape[0])
        if len(self.predictors) == 1:  # One record's time is mostly that of the calls.
            self.predictors[0][1].add_margins(features, margins)
        else:
            self.add_margins(self._loaded(features), margins)
        return margins

    def add_margins(self, features: Features, margins: Array) -> None:
        for outputs, predictor in self.predictors:
            with contiguous(self.backend, margins, outputs) as some:
                predictor.add_margins(features, some)

    def votes(self, features: Features) -> Array:
        """Return the (rows, outputs) int64 sums of a forest's leaves."""
        xp, ((_, predictor),) = self.backend.xp, self.predictors
        votes = xp.zeros((features.shape[0], len(self.model.base_margin)), dtype=xp.int64)
        predictor.add_votes(features, votes)
        return votes

    def leaves(self, features: Features) -> Array:
        """Return the (rows, trees) numbers of the leaves that the rows reach."""
        xp, features, parts = self.backend.xp, self._loaded(features), []
        for _, predictor in self.predictors:
            parts.append(xp.zeros((features.shape[0], self.n_rounds), dtype=xp.int32))
            predictor.descend(features, parts[-1])
        return xp.reshape(xp.stack(parts, axis=2), (features.shape[0], self.n_rounds * len(parts)))

    def _loaded(self, features: Features) -> Features:
        return self.backend.load_features(features) if len(self.predictors) > 1 else features


def staged_margins(
    model: FittedModel, backend: PredictingBackend, features: Features
) -> Iterator[Array]:
    """Yield the margins after each round that predicts. Each overwrites the one before."""
    margins = initial_margins(backend, model.base_margin, features.shape[0])
    features = backend.load_features(features)
    for number in range(model.used_rounds):
        ModelPredictor.of(model, backend, number, number + 1).add_margins(features, margins)
        yield margins

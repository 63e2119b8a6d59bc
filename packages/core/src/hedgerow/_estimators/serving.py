"""A fitted model made ready to predict."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from hedgerow import _registry
from hedgerow._model import FittedModel, by_output, contiguous, initial_margins, mean_votes
from hedgerow._objectives import Average
from hedgerow.interfaces import (
    Array,
    Features,
    Objective,
    ParameterError,
    Predictor,
    SingleRank,
    TreeBackend,
)

from .execution import open_backend


@dataclass(frozen=True)
class Served:
    """Some of a model's rounds on one back end."""

    model: FittedModel
    backend: TreeBackend
    predictors: list[tuple[slice, Predictor]]  #: with the outputs that each adds to
    n_rounds: int

    def margins(self, features: Features) -> Array:
        if self.model.is_forest:
            return mean_votes(self.backend, self.votes(features), self.n_rounds)
        margins = initial_margins(self.backend, self.model.base_margin, features.shape[0])
        features = self._loaded(features)
        for outputs, predictor in self.predictors:
            with contiguous(self.backend, margins, outputs) as some:
                predictor.add_margins(features, some)
        return margins

    def votes(self, features: Features) -> Array:
        """A forest's, (rows, outputs) int64."""
        xp, ((_, predictor),) = self.backend.xp, self.predictors
        votes = xp.zeros((features.shape[0], len(self.model.base_margin)), dtype=xp.int64)
        predictor.add_votes(features, votes)
        return votes

    def leaves(self, features: Features) -> Array:
        xp, features, parts = self.backend.xp, self._loaded(features), []
        for _, predictor in self.predictors:
            parts.append(xp.zeros((features.shape[0], self.n_rounds), dtype=xp.int32))
            predictor.descend(features, parts[-1])
        return xp.reshape(xp.stack(parts, axis=2), (features.shape[0], self.n_rounds * len(parts)))

    def _loaded(self, features: Features) -> Features:
        return self.backend.load_features(features) if len(self.predictors) > 1 else features


class Serving:
    """Keeps the last predictor, since making one takes far longer than predicting a row."""

    def __init__(self, model: FittedModel, objective: Any = None) -> None:
        self.model = model
        objective = Average(model.targets.task) if model.is_forest else objective
        self._link = objective if isinstance(objective, Objective) else None
        self._last: tuple[tuple[Any, ...], Served] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    @property
    def link(self) -> Objective:
        if self._link is None:
            self._link = _registry.create("objective", self.model.link, self.model.parameters)
        return self._link

    def on(self, backend_name: Any, n_jobs: Any, iteration_range: Any) -> Served:
        rounds = self._rounds(iteration_range)
        last, request = self._last, (backend_name, n_jobs, rounds)
        # A GPU back end would take a thread that has chosen another device back to its own.
        if last is None or last[0] != request or not last[1].backend.is_current:
            backend = open_backend(backend_name, n_jobs, SingleRank())
            parts = by_output(self.model.rounds(*rounds), len(self.model.base_margin))
            predictors = [(outputs, backend.predictor(trees)) for outputs, trees in parts]
            last = request, Served(self.model, backend, predictors, rounds[1] - rounds[0])
            self._last = last
        return last[1]

    def _rounds(self, iteration_range: Any) -> tuple[int, int]:
        n_rounds = self.model.n_rounds
        match iteration_range:
            case None:
                return 0, self.model.used_rounds
            case (Integral() as first, Integral() as stop):
                # As in XGBoost, an end of 0 is the last round.
                if 0 <= int(first) < (end := int(stop) or n_rounds) <= n_rounds:
                    return int(first), end
        raise ParameterError(
            f"iteration_range must be (first, stop) with 0 <= first < stop <= {n_rounds}, "
            f"not {iteration_range!r}."
        )

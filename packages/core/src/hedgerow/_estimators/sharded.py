"""Serving a forest whose trees stay where they grew."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Final, NoReturn, TypeVar, cast

import numpy as np
from scipy.sparse import issparse

from hedgerow import _registry
from hedgerow._model import FittedModel, Model, ModelPredictor
from hedgerow._train.forest.shards import PredictRequest, ShardedForest, WorkerShards
from hedgerow.interfaces import (
    INDEX,
    LEAF,
    SUM,
    Array,
    Collective,
    Features,
    Floats,
    ParameterError,
    Trees,
)

F = TypeVar("F", bound=Callable[..., Any])

#: Cells of the requests, or of the answers, that one process holds at once.
_BATCH_CELLS: Final = 2**23


class NotGatheredError(ParameterError, AttributeError):
    """The trees are elsewhere. It is an `AttributeError`, since a notebook tries every property."""

    def __str__(self) -> str:
        return (
            "This needs the whole forest, but under gather_trees=False its trees stay where they "
            "grew. Call gather() first: with a communicator, on every rank."
        )


@dataclass(frozen=True)
class ForestSummary:
    """What every process knows of the forest."""

    model: FittedModel  #: whose trees are `_AbsentTrees`
    importances: Floats

    @classmethod
    def of(cls, own: FittedModel, n_trees: int, ranks: Collective) -> "ForestSummary":
        gains, split = np.zeros(len(own.schema.features)), own.trees.feature != LEAF
        # The ranks add in turn, so that the sums round as the gathered forest's do.
        for root in range(ranks.size):
            if root == ranks.rank:
                np.add.at(gains, own.trees.feature[split], own.trees.gain[split])
            gains = ranks.broadcast(gains, root)
        gains = own.schema.by_column(gains)
        trees = cast(Trees, _AbsentTrees(n_trees, len(own.base_margin)))
        return cls(replace(own, trees=trees), gains / (gains.sum() or 1.0))


class _AbsentTrees:
    """Stands in for the trees with their shape alone, so that no code takes a shard for all."""

    def __init__(self, n_trees: int, n_outputs: int) -> None:
        self._n_trees, self.values = n_trees, Trees.none(n_outputs).values

    def __len__(self) -> int:
        return self._n_trees

    def __getattr__(self, name: str) -> NoReturn:
        raise NotGatheredError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShardedModel(Model):
    """A forest that predicts by asking the processes that hold its trees."""

    importances: Floats
    shards: ShardedForest
    may_pickle: bool = False  #: true only of the copy that goes to a cluster's workers

    @classmethod
    def of(cls, summary: ForestSummary, shards: ShardedForest) -> "ShardedModel":
        return cls._of(summary.model, importances=summary.importances, shards=shards)

    def gathered(self) -> Model:
        """Fetch the trees, and return the whole forest."""
        return Model._of(replace(self, trees=self.shards.trees()))

    def __getstate__(self) -> dict[str, Any]:
        # A pickle would look like a saved model, and hold no tree.
        if not self.may_pickle:
            raise NotGatheredError
        return super().__getstate__()

    def _predictor(self, iteration_range: Any, n_rows: int = 0) -> ModelPredictor:
        trees = range(*self._checked_rounds(iteration_range))
        return _ShardedPredictor(self, self._open_backend(), [], len(trees), self.shards, trees)


@dataclass(frozen=True)
class _ShardedPredictor(ModelPredictor):
    """Sends the rows to the trees, and adds up what comes back on its own back end."""

    shards: ShardedForest
    trees: range

    def votes(self, features: Features) -> Array:
        return self._total(features, len(self.model.base_margin), for_leaves=False)

    def leaves(self, features: Features) -> Array:
        return self._total(features, len(self.trees), for_leaves=True)

    def _total(self, features: Features, width: int, *, for_leaves: bool) -> Array:
        ops, n_rows = self.backend, features.shape[0]
        total = ops.xp.zeros((n_rows, width), dtype=INDEX if for_leaves else SUM)
        row_cells = features.nnz // max(n_rows, 1) if issparse(features) else features.shape[1]
        step = max(1, _BATCH_CELLS // (self.shards.size * max(row_cells, width)))
        for start in range(0, n_rows, step):
            some = features[start : start + step]
            if not (issparse(some) or isinstance(some, np.ndarray)):
                some = ops.to_host(ops.to_device(some))
            for answer in self.shards.ask(PredictRequest(some, self.trees, for_leaves)):
                total[start : start + step] += ops.to_device(answer)
        return total


def wherever_the_trees_are(method: F) -> F:
    """Make a forest's method, which takes `X` first, work when its trees are on other ranks."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        name, model = method.__name__, vars(self).get("_model")
        launcher = None if model is None else _registry.launcher_for(X)
        if not isinstance(model, ShardedModel):
            return method(self, X, *arguments, **keywords)
        if launcher and isinstance(model.shards, WorkerShards):
            for_workers = copy.copy(self)
            for_workers._model = replace(model, may_pickle=True)
            if name in ("score", "evaluate") or arguments:
                return method(for_workers, X, *arguments, **keywords)
            return launcher.predict(for_workers, name, X, keywords, model.shards.parts)
        with model.shards.calling(name):
            return method(self, X, *arguments, **keywords)

    return cast(F, dispatch)

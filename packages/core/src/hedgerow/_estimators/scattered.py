"""Serving a forest whose trees stay where they grew."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Final, NoReturn, TypeVar, cast

import numpy as np
from scipy.sparse import issparse

from hedgerow import _registry
from hedgerow._model import FittedModel
from hedgerow.interfaces import (
    INDEX,
    LEAF,
    SUM,
    Array,
    Collective,
    DataError,
    Features,
    Floats,
    ParameterError,
    SingleRank,
    Trees,
)

from .execution import open_backend
from .keepers import Keepers, Question, Workers
from .serving import Served, Serving

F = TypeVar("F", bound=Callable[..., Any])

#: Cells of the questions, or of the answers, that one process holds at once.
_BATCH_CELLS: Final = 2**23


class NotGatheredError(ParameterError, AttributeError):
    """An `AttributeError` too, since `dir` and a notebook's display try every property."""

    def __str__(self) -> str:
        return (
            "This needs the whole forest, but under gather_trees=False its trees stay where they "
            "grew. Call gather() first: with a communicator, on every rank."
        )


@dataclass(frozen=True)
class Outline:
    """What every process knows of the forest."""

    model: FittedModel  #: whose trees are `_Elsewhere`
    importances: Floats

    @classmethod
    def of(cls, own: FittedModel, n_trees: int, ranks: Collective) -> "Outline":
        gains, split = np.zeros(len(own.schema)), own.trees.feature != LEAF
        # The ranks add in turn, so that the sums round as the gathered forest's do.
        for root in range(ranks.size):
            if root == ranks.rank:
                np.add.at(gains, own.trees.feature[split], own.trees.gain[split])
            gains = ranks.broadcast(gains, root)
        trees = cast(Trees, _Elsewhere(n_trees, len(own.base_margin)))
        return cls(replace(own, trees=trees), gains / (gains.sum() or 1.0))


class _Elsewhere:
    """In place of the trees, so that no code can take some of them for all. It has their shape."""

    def __init__(self, n_trees: int, n_outputs: int) -> None:
        self._n_trees, self.values = n_trees, Trees.none(n_outputs).values

    def __len__(self) -> int:
        return self._n_trees

    def __getattr__(self, name: str) -> NoReturn:
        raise NotGatheredError


class Scattered(Serving):
    def __init__(self, outline: Outline, keepers: Keepers, *, travels: bool = False) -> None:
        super().__init__(outline.model)
        self.outline, self.keepers, self._travels = outline, keepers, travels

    def __getstate__(self) -> dict[str, Any]:
        # A pickle would look like a saved model, and hold no tree.
        if not self._travels:
            raise NotGatheredError
        return super().__getstate__()

    def on(self, backend_name: Any, n_jobs: Any, iteration_range: Any) -> Served:
        trees = range(*self._rounds(iteration_range))
        backend = open_backend(backend_name, n_jobs, SingleRank())
        return _Asking(self.model, backend, [], len(trees), self.keepers, trees)

    def gathered(self) -> FittedModel:
        return replace(self.model, trees=self.keepers.trees())


@dataclass(frozen=True)
class _Asking(Served):
    """Sends the rows to the trees, and adds up what comes back on its own back end."""

    keepers: Keepers
    trees: range

    def votes(self, features: Features) -> Array:
        return self._total(features, len(self.model.base_margin), for_leaves=False)

    def leaves(self, features: Features) -> Array:
        return self._total(features, len(self.trees), for_leaves=True)

    def _total(self, features: Features, width: int, *, for_leaves: bool) -> Array:
        ops, n_rows = self.backend, features.shape[0]
        total = ops.xp.zeros((n_rows, width), dtype=INDEX if for_leaves else SUM)
        row_cells = features.nnz // max(n_rows, 1) if issparse(features) else features.shape[1]
        step = max(1, _BATCH_CELLS // (self.keepers.size * max(row_cells, width)))
        for start in range(0, n_rows, step):
            some = features[start : start + step]
            if not (issparse(some) or isinstance(some, np.ndarray)):
                some = ops.to_host(ops.to_device(some))
            for answer in self.keepers.ask(Question(some, self.trees, for_leaves)):
                total[start : start + step] += ops.to_device(answer)
        return total


def wherever_the_trees_are(method: F) -> F:
    """For a forest's public methods that take `X` first."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        name, serving = method.__name__, vars(self).get("_serving")
        launcher = None if serving is None else _registry.launcher_for(X)
        if launcher and name in ("score", "evaluate"):
            raise DataError(
                f"X is on a cluster, and {name} would gather it in this process. Compute the "
                "metric from the lazy result of predict, use oob_score, or gather X yourself."
            )
        if not isinstance(serving, Scattered):
            return method(self, X, *arguments, **keywords)
        if launcher and not arguments and isinstance(serving.keepers, Workers):
            envoy = copy.copy(self)
            envoy._serving = Scattered(serving.outline, serving.keepers, travels=True)
            return launcher.predict(envoy, name, X, keywords, serving.keepers.parts)
        with serving.keepers.calling(name):
            return method(self, X, *arguments, **keywords)

    return cast(F, dispatch)

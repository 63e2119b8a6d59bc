"""The trees that each rank keeps under ``gather_trees=False``, and the ways to reach them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter, methodcaller

import numpy as np

from hedgerow._model import FittedModel, ModelPredictor
from hedgerow.interfaces import (
    INDEX,
    SUM,
    Collective,
    Features,
    HostArray,
    ParameterError,
    Parts,
    TreeBackend,
    Trees,
)

from .gathering import all_trees


@dataclass(frozen=True)
class PredictRequest:
    """Rows for some of a forest's trees. The answer is the sum of every shard's."""

    features: Features  #: on the host
    trees: range
    #: (rows, trees) leaves, or else (rows, outputs) votes.
    for_leaves: bool


class ForestShard:
    """The trees that one rank grew, on the back end that grew them."""

    def __init__(self, model: FittedModel, numbers: range, backend: TreeBackend) -> None:
        self.trees = model.trees
        self._model, self._numbers, self._backend = model, numbers, backend
        self._last: tuple[range, ModelPredictor] | None = None

    def answer(self, request: PredictRequest) -> HostArray:
        features, asked, numbers = request.features, request.trees, self._numbers
        own = range(max(asked.start, numbers.start), min(asked.stop, numbers.stop))
        if request.for_leaves:
            leaves = np.zeros((features.shape[0], len(asked)), INDEX)
            if own:
                found = self._backend.to_host(self._served(own).leaves(features))
                leaves[:, own.start - asked.start : own.stop - asked.start] = found
            return leaves
        if not own:
            return np.zeros((features.shape[0], len(self._model.base_margin)), SUM)
        return self._backend.to_host(self._served(own).votes(features))

    def _served(self, own: range) -> ModelPredictor:
        if self._last is None or self._last[0] != own:
            first = own.start - self._numbers.start
            predictor = self._backend.predictor(self.trees.between(first, first + len(own)))
            served = ModelPredictor(
                self._model, self._backend, [(slice(None), predictor)], len(own)
            )
            self._last = own, served
        return self._last[1]


class ShardedForest(ABC):
    """All the shards of a forest, and the way to ask them."""

    size: int

    @abstractmethod
    def ask(self, request: PredictRequest) -> list[HostArray]:
        """Send the request to every shard, and return arrays whose sum is the answer."""

    @abstractmethod
    def trees(self) -> Trees:
        """Fetch every shard's trees into this process."""

    @contextmanager
    def calling(self, method: str) -> Iterator[None]:
        """Wrap the whole of any public method that uses `ask` or `trees`."""
        yield


class WorkerShards(ShardedForest):
    """Shards that a launcher has left on its cluster."""

    def __init__(self, parts: Parts, size: int) -> None:
        self.parts, self.size = parts, size

    def ask(self, request: PredictRequest) -> list[HostArray]:
        return self.parts.map(methodcaller("answer", request))

    def trees(self) -> Trees:
        return Trees.concatenate(self.parts.map(attrgetter("trees")))


class RankShards(ShardedForest):
    """This rank's shard, among ranks that all call the same methods, each with its own rows.

    A rank that is done, or has failed, goes on answering until all are. So none is left waiting,
    however many requests each has.
    """

    def __init__(self, shard: ForestShard, ranks: Collective) -> None:
        self._shard, self._ranks, self.size = shard, ranks, ranks.size

    def ask(self, request: PredictRequest) -> list[HostArray]:
        return self._take_turn(request)

    def trees(self) -> Trees:
        with self._ranks.aborting():
            return all_trees(self._ranks, self._shard.trees)

    @contextmanager
    def calling(self, method: str) -> Iterator[None]:
        ranks, failure = self._ranks, None
        with ranks.aborting():
            first = ranks.allgather_objects(method)[0]
            with ranks.together():
                if method != first:
                    raise ParameterError(
                        f"Under gather_trees=False all ranks must make the same calls, but rank 0 "
                        f"called {first} where rank {ranks.rank} called {method}."
                    )
            try:
                yield
            except Exception as error:
                failure = error
            while self._take_turn(None):
                pass
            with ranks.together():
                if failure is not None:
                    raise failure

    def _take_turn(self, request: PredictRequest | None) -> list[HostArray]:
        """Answer every rank. The result is empty if none had a request."""
        with self._ranks.aborting():
            requests = self._ranks.allgather_objects(request)
            if not any(requests):
                return []
            answers = {at: self._shard.answer(one) for at, one in enumerate(requests) if one}
            nothing = next(iter(answers.values()))[:0]
            parts = [answers.get(rank, nothing) for rank in range(self.size)]
            return [self._ranks.reduce_scatter(parts)]

"""The trees that each rank keeps under ``gather_trees=False``, and the ways to reach them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter, methodcaller

import numpy as np

from hedgerow._model import FittedModel
from hedgerow._training.forests.gathering import all_trees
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

from .serving import Served


@dataclass(frozen=True)
class Question:
    """Rows for some of a forest's trees. The answer is the sum of every stand's."""

    features: Features  #: on the host
    trees: range
    #: (rows, trees) leaves, or else (rows, outputs) votes.
    for_leaves: bool


class Stand:
    """The trees that one rank grew, on the back end that grew them."""

    def __init__(self, model: FittedModel, numbers: range, backend: TreeBackend) -> None:
        self.trees = model.trees
        self._model, self._numbers, self._backend = model, numbers, backend
        self._last: tuple[range, Served] | None = None

    def answer(self, question: Question) -> HostArray:
        features, asked, numbers = question.features, question.trees, self._numbers
        own = range(max(asked.start, numbers.start), min(asked.stop, numbers.stop))
        if question.for_leaves:
            leaves = np.zeros((features.shape[0], len(asked)), INDEX)
            if own:
                found = self._backend.to_host(self._served(own).leaves(features))
                leaves[:, own.start - asked.start : own.stop - asked.start] = found
            return leaves
        if not own:
            return np.zeros((features.shape[0], len(self._model.base_margin)), SUM)
        return self._backend.to_host(self._served(own).votes(features))

    def _served(self, own: range) -> Served:
        if self._last is None or self._last[0] != own:
            first = own.start - self._numbers.start
            predictor = self._backend.predictor(self.trees.between(first, first + len(own)))
            served = Served(self._model, self._backend, [(slice(None), predictor)], len(own))
            self._last = own, served
        return self._last[1]


class Keepers(ABC):
    """All the stands of a forest."""

    size: int

    @abstractmethod
    def ask(self, question: Question) -> list[HostArray]:
        """Arrays whose sum is the answer."""

    @abstractmethod
    def trees(self) -> Trees:
        """All of them, in this process."""

    @contextmanager
    def calling(self, method: str) -> Iterator[None]:
        """Around the whole of any public method that uses the other two."""
        yield


class Workers(Keepers):
    """Stands that a launcher has left on its cluster."""

    def __init__(self, parts: Parts, size: int) -> None:
        self.parts, self.size = parts, size

    def ask(self, question: Question) -> list[HostArray]:
        return self.parts.map(methodcaller("answer", question))

    def trees(self) -> Trees:
        return Trees.concatenate(self.parts.map(attrgetter("trees")))


class Ranks(Keepers):
    """This rank's stand, among ranks that all call the same methods, each with its own rows.

    A rank that is done, or has failed, goes on answering until all are. So none is left waiting,
    however many questions each has.
    """

    def __init__(self, stand: Stand, ranks: Collective) -> None:
        self._stand, self._ranks, self.size = stand, ranks, ranks.size

    def ask(self, question: Question) -> list[HostArray]:
        return self._take_turn(question)

    def trees(self) -> Trees:
        with self._ranks.aborting():
            return all_trees(self._ranks, self._stand.trees)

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

    def _take_turn(self, question: Question | None) -> list[HostArray]:
        """Answer every rank. The result is empty if none had a question."""
        with self._ranks.aborting():
            questions = self._ranks.allgather_objects(question)
            if not any(questions):
                return []
            answers = {at: self._stand.answer(one) for at, one in enumerate(questions) if one}
            nothing = next(iter(answers.values()))[:0]
            parts = [answers.get(rank, nothing) for rank in range(self.size)]
            return [self._ranks.reduce_scatter(parts)]

"""The order in which nodes are split: a level at a time, or the best one first.

A frontier holds the nodes that have a valid split and wait for their turn. Where not all of them
fit in the tree, they are taken by gain and then by the key of their path. The splits are numbered
in the order in which `pop` gives them, and split ``i`` makes the nodes ``2i + 1`` and ``2i + 2``.
"""

import heapq
from typing import NamedTuple, TypeAlias

import numpy as np

from hedgerow.interfaces import SplitCandidates

from .search import Nodes

Batch: TypeAlias = tuple[Nodes, SplitCandidates]


class DepthWise:
    #: The numbers of the splits that the tree keeps, in order. None is all of them.
    kept: list[int] | None = None

    def __init__(self, max_leaves: int) -> None:
        self._room = max_leaves - 1
        self._level: Batch | None = None

    @property
    def wants_children(self) -> bool:
        """Whether a child of the last batch could still be split."""
        return self._room > 0

    def push(self, nodes: Nodes, splits: SplitCandidates) -> None:
        valid = splits.gain.nonzero()[0]
        if len(valid) > self._room:
            valid = np.sort(np.lexsort((nodes.keys, -splits.gain))[: self._room])
        if len(valid) == len(splits):
            self._level = nodes, splits
        elif len(valid):
            self._level = nodes.take(valid), splits.take(valid)

    def pop(self) -> Batch | None:
        level, self._level = self._level, None
        self._room -= len(level[1]) if level else 0
        return level


class _Turn(NamedTuple):
    """A node's place in the queue: the smallest goes first."""

    negated_gain: float
    key: int
    node: int


class BestFirst:
    """Gives the tree of one split at a time, in batches, since each batch costs collective calls.

    It splits nodes ahead of their turn, on the guess that it will come. The queue then advances for
    as long as its best node is already split. A split whose turn never comes is not `kept`.
    """

    def __init__(self, max_leaves: int) -> None:
        self.kept: list[int] = []
        self._room = max_leaves - 1
        self._queue: list[_Turn] = []
        self._turns: dict[int, _Turn] = {}
        self._waiting: dict[int, tuple[Batch, int]] = {}  # by node: its batch, and its place there
        self._split_numbers: dict[int, int] = {}  # by node

    @property
    def wants_children(self) -> bool:
        return self._room > 1

    def push(self, nodes: Nodes, splits: SplitCandidates) -> None:
        for at in splits.gain.nonzero()[0].tolist():
            node = int(nodes.ids[at])
            self._turns[node] = _Turn(-float(splits.gain[at]), int(nodes.keys[at]), node)
            self._waiting[node] = (nodes, splits), at
            if node == 0:
                self._queue.append(self._turns[node])

    def pop(self) -> Batch | None:
        while self._room and self._queue and self._queue[0].node in self._split_numbers:
            self.kept.append(self._split_numbers[self._advance(self._queue)])
            self._room -= 1
        # Children that are still unknown will take some of the room, so only half is guessed at.
        queue, chosen = self._queue.copy(), []
        for _ in range(-(-self._room // 2)):
            if not queue:
                break
            if (node := self._advance(queue)) not in self._split_numbers:
                chosen.append(node)
        if not chosen:
            return None
        for node in chosen:
            self._split_numbers[node] = len(self._split_numbers)
        places = [self._waiting.pop(node) for node in chosen]
        fields = zip(*([field[at] for field in nodes] for (nodes, _), at in places), strict=True)
        records = np.array([splits.records[at] for (_, splits), at in places])
        return Nodes(*map(np.array, fields)), SplitCandidates(records, places[0][0][1].n_lanes)

    def _advance(self, queue: list[_Turn]) -> int:
        """Take the best node from a queue, and put in those of its children that are known."""
        node = heapq.heappop(queue).node
        if (number := self._split_numbers.get(node)) is not None:
            for child in (2 * number + 1, 2 * number + 2):
                if child in self._turns:
                    heapq.heappush(queue, self._turns[child])
        return node

"""The order in which nodes are split: a level at a time, or the best one first.

A frontier holds the nodes that have a valid split and wait for their turn. `pop` gives the next to
split: at most `most`, by gain and then by the key of their path.
"""

import heapq

import numpy as np

from hedgerow.interfaces import SplitCandidates

from .search import Nodes


class DepthWise:
    def __init__(self) -> None:
        self._levels: list[tuple[Nodes, SplitCandidates]] = []

    def __len__(self) -> int:
        return len(self._levels)

    def push(self, nodes: Nodes, splits: SplitCandidates) -> None:
        if (valid := splits.gain.nonzero()[0]).size == len(splits):
            self._levels.append((nodes, splits))
        elif valid.size:
            self._levels.append((nodes.take(valid), splits.take(valid)))

    def pop(self, most: int) -> tuple[Nodes, SplitCandidates]:
        nodes, splits = self._levels.pop()
        if len(splits) <= most:
            return nodes, splits
        best = np.sort(np.lexsort((nodes.keys, -splits.gain))[:most])
        return nodes.take(best), splits.take(best)


class BestFirst:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, Nodes, SplitCandidates]] = []

    def __len__(self) -> int:
        return len(self._heap)

    def push(self, nodes: Nodes, splits: SplitCandidates) -> None:
        for at in splits.gain.nonzero()[0].tolist():
            order = -float(splits.gain[at]), int(nodes.keys[at]), int(nodes.ids[at])
            one = np.array([at])
            heapq.heappush(self._heap, (*order, nodes.take(one), splits.take(one)))

    def pop(self, most: int) -> tuple[Nodes, SplitCandidates]:
        return heapq.heappop(self._heap)[-2:]

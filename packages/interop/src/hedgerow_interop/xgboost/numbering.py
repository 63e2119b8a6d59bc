"""Renumbering a tree after swapping children: a right child must directly follow the left."""

import heapq

import numpy as np

from hedgerow.interfaces import Flags, HostArray, Sums

NO_CHILD = -1


def renumbered(left: HostArray, right: HostArray, swapped: Flags) -> tuple[Sums, Sums]:
    """Return one tree's reachable nodes in their new order, and the left child of each.

    A tree that is in order already, and has no swap, keeps its numbers.
    """
    lefts, rights = np.where(swapped, right, left).tolist(), np.where(swapped, left, right).tolist()
    order, waiting = [0], [] if lefts[0] == NO_CHILD else [(0, 0)]
    new_left, reached = [NO_CHILD] * len(lefts), {0}
    while waiting:
        _, place = heapq.heappop(waiting)
        new_left[place] = len(order)
        for child in lefts[order[place]], rights[order[place]]:
            if not 0 <= child < len(lefts):
                raise ValueError(f"node {order[place]} has the child {child}, which does not exist")
            if child in reached:
                raise ValueError(f"node {child} has several parents, or is in a cycle")
            reached.add(child)
            if lefts[child] != NO_CHILD:
                heapq.heappush(waiting, (lefts[child], len(order)))
            order.append(child)
    return np.array(order), np.array(new_left[: len(order)])

"""Which slot of a back end's bounded pool holds which node's histogram."""

from collections.abc import Iterator

import numpy as np

from hedgerow.interfaces import INDEX, BinnedRows, FeatureBins, HistogramPlan, Indices, Sums


class Pool:
    """A node's histogram is kept while there is room, so that only its smaller child need be built.

    Features whose histogram alone is over the budget go in several batches, and nothing is kept.
    """

    def __init__(
        self, rows: BinnedRows, bins: FeatureBins, bin_budget: int, widest_level: int
    ) -> None:
        self._batches = _feature_batches(bins, bin_budget)
        n_bins = max(batch.n_bins for batch in self._batches)
        affordable = max(1, bin_budget // max(n_bins, 1))
        # Slots that are never kept, so that a batch of nodes always has room to work.
        working_slots = max(1, min(affordable // 4, widest_level))
        n_slots = min(affordable, widest_level + working_slots)
        rows.reserve(n_slots, n_bins)
        self._n_slots, self._never_used = n_slots, iter(range(n_slots))
        self._freed: list[int] = []
        self._keepable = n_slots - working_slots if len(self._batches) == 1 else 0
        self._kept: dict[int, int] = {}

    def kept_among(self, nodes: Indices) -> list[tuple[int, int]]:
        """Return the position and number of each of these nodes whose histogram was kept."""
        kept = self._kept
        return [pair for pair in enumerate(nodes.tolist()) if pair[1] in kept] if kept else []

    def release(self, nodes: Indices) -> None:
        for _, node in self.kept_among(nodes):
            self._freed.append(self._kept.pop(node))

    def plans(
        self, nodes: Indices, subtracted: dict[int, int], alone: list[int], keep: bool
    ) -> Iterator[tuple[Sums, list[HistogramPlan]]]:
        """Yield batches of positions in `nodes` with their plans. Complete each before the next.

        `subtracted` maps positions to kept parents. Those nodes, and the ones at `alone`, are
        summed from their rows. Their siblings, at the neighbouring positions, come by subtraction.
        """
        built, waiting = [*subtracted, *alone], list(map(self._kept.pop, subtracted.values()))
        while built:
            room = self._n_slots - len(self._kept) - len(waiting)
            some, built, pairs, waiting = built[:room], built[room:], waiting[:room], waiting[room:]
            # Used slots first: memory that is never touched costs nothing.
            slots = [self._freed.pop() if self._freed else next(self._never_used) for _ in some]
            positions = np.array(some + [position ^ 1 for position in some[: len(pairs)]])
            ids = nodes[positions]
            placement = ids[: len(some)], np.array(slots, INDEX), np.array(pairs, INDEX)
            yield positions, [HistogramPlan(bins, *placement) for bins in self._batches]
            for node, slot in zip(ids.tolist(), slots + pairs, strict=True):
                if keep and len(self._kept) + len(waiting) < self._keepable:
                    self._kept[node] = slot
                else:
                    self._freed.append(slot)


def _feature_batches(bins: FeatureBins, bin_budget: int) -> list[FeatureBins]:
    """Divide the features into runs whose bins fit the budget, of at least one feature each."""
    if bins.n_bins <= bin_budget:
        return [bins]
    batches, start = [], 0
    while start < len(bins):
        fitting = np.searchsorted(bins.offsets, bins.offsets[start] + bin_budget, side="right") - 1
        stop = max(start + 1, int(fitting))
        batches.append(bins.take(slice(start, stop)))
        start = stop
    return batches

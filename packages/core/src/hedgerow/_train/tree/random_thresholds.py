"""Random thresholds for any evaluator, by merging the bins of the histograms that it is shown."""

from typing import Final, NoReturn

import numpy as np

from hedgerow.interfaces import (
    WORD,
    FeatureBins,
    Histograms,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
    Words,
)
from hedgerow.interfaces.numerics import draw

#: Under a node's key, after its children's and its features'.
_THRESHOLD_COUNTER: Final = 3


class RandomThresholds(SplitEvaluator):
    """Leaves each numeric feature one threshold, drawn evenly among those that part the node."""

    def __init__(self, inner: SplitEvaluator) -> None:
        self._inner = inner

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        bins, sums = histograms.bins, histograms.to_array().copy()
        draws = draw(draw(search.keys, _THRESHOLD_COUNTER)[:, None], bins.features)
        ends = bins.offsets[1:] - bins.has_missing
        for at in np.flatnonzero(~bins.categorical & (ends - bins.offsets[:-1] > 2)).tolist():
            _merge_bins(sums[:, bins.offsets[at] : ends[at]], draws[:, at])
        return self._inner.evaluate(_HostHistograms(bins, sums), search)


def _merge_bins(values: Sums, draws: Words) -> None:
    """Move each side's sums, (nodes, bins, lanes), to its filled bin next to the threshold."""
    counts = values.any(axis=2).cumsum(axis=1)
    nodes = np.flatnonzero(counts[:, -1] > 2)
    counts, running = counts[nodes], values[nodes].cumsum(axis=1)
    places = (draws[nodes] % (counts[:, -1] - 1).astype(WORD)).astype(np.int64)[:, None]
    last_left, first_right = ((counts > places + side).argmax(axis=1) for side in (0, 1))
    left = running[np.arange(len(nodes)), last_left]
    values[nodes] = 0
    values[nodes, last_left], values[nodes, first_right] = left, running[:, -1] - left


class _HostHistograms(Histograms):
    def __init__(self, bins: FeatureBins, sums: Sums) -> None:
        self.bins, self._sums = bins, sums

    def built_parts(self, bounds: Sums) -> NoReturn:
        raise NotImplementedError("These histograms are already summed over the ranks.")

    def adopt(self, owned: slice, sums: Sums) -> NoReturn:
        raise NotImplementedError("These histograms are already summed over the ranks.")

    def to_array(self) -> Sums:
        return self._sums

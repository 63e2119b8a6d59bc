"""The counts by bin, kept at a few of each feature's cuts or at its common categories."""

from typing import Final

import numpy as np

from hedgerow._model.profile import Profile
from hedgerow.interfaces import Floats

from .census import Census, Ranges

#: A number keeps the cuts at these tenths of its rows, and at these quarters of its cuts. The
#: latter reach the tails, and the values beside a dominant one.
_TENTHS: Final = np.arange(1, 10)
_QUARTERS: Final = np.arange(5)

#: A common category has one in this many of the rows with a value, and at least that many rows.
_COMMON_IN, _LEAST_COMMON = 50, 10


def profile_of(census: Census, predictions: Floats) -> Profile:
    """Return the counts that a model keeps. `predictions` is the field of the result."""
    layout, counts, size = census.bin_layout, census.counts, census.rows.n_rows
    starts, ends = layout.offsets[:-1], layout.offsets[1:]
    n_missing = counts[ends - 1] * layout.has_missing
    # Each feature's bins hold every row once, so one running sum serves all features.
    running, before = counts.cumsum(), np.arange(len(layout)) * size
    tenths = running.searchsorted(before[:, None] + 1 + (size - n_missing)[:, None] * _TENTHS // 10)
    last_cuts = np.maximum(layout.sizes - layout.has_missing - 2, 0)
    is_kept = np.zeros(layout.n_bins, bool)
    is_kept[tenths] = is_kept[starts[:, None] + last_cuts[:, None] * _QUARTERS // 4] = True
    is_kept &= census.edges < np.inf

    marks, n_rare = census.edges, np.zeros(len(layout), np.int64)
    found = running - before.repeat(layout.sizes)
    if layout.categorical.any():
        codes = np.arange(layout.n_bins) - starts.repeat(layout.sizes)
        is_category = codes < layout.levels.repeat(layout.sizes)
        least = np.maximum((size - n_missing) // _COMMON_IN, _LEAST_COMMON)
        is_kept |= is_category & (counts >= least.repeat(layout.sizes))
        marks, found = np.where(is_category, codes, marks), np.where(is_category, counts, found)
        n_rare = np.add.reduceat(is_category & (counts < 2), starts, dtype=np.int64)
    kept = is_kept.nonzero()[0]
    bounds = kept.searchsorted(layout.offsets)
    return Profile(
        n_rows=size,
        features=census.features,
        sizes=bounds[1:] - bounds[:-1],
        n_missing=n_missing,
        n_rare=np.minimum(n_rare, size),
        marks=marks[kept],
        counts=found[kept],
        clocks=_clocks(census),
        predictions=predictions,
    )


def _clocks(census: Census) -> tuple[int, ...]:
    """Return the numeric features that rise with the `timestamps`, and never fall."""
    if (times := census.rows.times) is None:
        return ()
    some, bins = census.few_rows(times)
    never_fall = (bins[:-1] <= bins[1:])[some[:-1] < some[1:]].all(axis=0)
    may_rise = never_fall & (bins[0] < bins[-1]) & ~census.bin_layout.categorical

    def rises(_: int, ranges: Ranges) -> bool:
        return ranges.rise and not ((ranges.least == some[0]) & (ranges.most == some[-1])).any()

    found = census.features_with(may_rise.nonzero()[0], times, rises)
    return tuple(int(census.features[at]) for at, _ in found)

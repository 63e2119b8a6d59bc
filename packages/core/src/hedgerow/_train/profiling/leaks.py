"""Finding the features that alone predict a target perfectly."""

from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from hedgerow._data import Targets
from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Array, Sums

from .census import Census, Ranges

#: Only the first targets are checked.
_MOST_TARGETS: Final = 16

#: Fewer rows off the commonest label could line up with a feature by chance.
_LEAST_UNCOMMON: Final = 10

#: A feature gets the full check only if it tells apart so many rows of low and of high labels.
_SCREENED: Final = 10

#: A value tells its rows' label only if values have this many rows each, on average.
_ROWS_PER_VALUE: Final = 5

#: A number of at most this many bins may be a code, whose order means nothing.
_FEW_BINS: Final = 32

#: A cut may miss the point at which the label changes, so a bin with at most one in this many of
#: the rows may have several labels.
_SMALL_BIN: Final = 32


class _Target(NamedTuple):
    """One target's labels in this rank's rows."""

    name: str | None
    labels: Array  #: float64 on the device or the host, and NaN where it is masked
    n_classes: int = 0  #: only if there are over two, whose numbers then have no order


def leaks(census: Census, targets: Targets) -> Iterator[tuple[str | None, int]]:
    """Yield a target's name and a feature's number for each feature that gives a target away."""
    for target in _targets(census.rows, targets):
        screened, test = _screened(census, target), partial(_may_tell, census, target)
        for at, ranges in census.features_with(screened, target.labels, test):
            if _tells(census, target, at, ranges):
                yield target.name, int(census.features[at])


def _targets(rows: Rows, targets: Targets) -> Iterator[_Target]:
    numbered = [f"y{at}" for at in range(_MOST_TARGETS)] if targets.n_columns > 1 else [None]
    xp, names = rows.ops.xp, (targets.names or numbered)[:_MOST_TARGETS]

    def column(array: Array, at: int) -> Array:
        # A target's label is repeated for each of its outputs, such as its quantiles.
        return xp.astype(array[:, at * array.shape[1] // targets.n_columns], xp.float64)

    if targets.task == "multiclass":
        classes = xp.astype(xp.argmax(rows.labels, axis=1), xp.float64)
        yield _Target(names[0], classes, rows.labels.shape[1])
    elif rows.bounds is not None:
        yield _Target("time", rows.bounds[:, 0])
        yield _Target("event", column(rows.labels, 0))
    else:
        for at, name in zip(range(targets.n_columns), names, strict=False):
            labels = column(rows.labels, at)
            if rows.weights is not None and rows.weights.shape[1] > 1:
                labels = xp.where(column(rows.weights, at) > 0, labels, np.nan)
            yield _Target(name, labels)


def _screened(census: Census, target: _Target) -> Sums:
    """Return the positions of the features that a few rows do not rule out.

    Whichever rows those are, a feature for which `_tells` is true is among them.
    """
    labels, bins = census.few_rows(target.labels)
    if not len(labels) or labels[0] == labels[-1]:
        return np.empty(0, np.int64)
    below, above = labels[-1], labels[0]
    if not target.n_classes:
        above = labels[min(labels.searchsorted(below), _SCREENED) - 1]
        low, high = bins[labels <= above][:_SCREENED], bins[labels > above][-_SCREENED:]
    else:
        low, high = bins[labels == above][:_SCREENED], bins[labels == below][-_SCREENED:]
    layout, may_tell = census.bin_layout, np.zeros(bins.shape[1], bool)
    for first, second in ((low, high), (high, low)):
        last, following = first.max(axis=0), second.min(axis=0)
        is_small = census.counts[layout.offsets[:-1] + last] <= census.rows.n_rows // _SMALL_BIN
        may_tell |= (last < following) | ((last == following) & is_small)
    if len(codes := (layout.categorical | (layout.sizes <= _FEW_BINS)).nonzero()[0]):
        may_tell[codes] |= (low[:, None, codes] != high[:, codes]).all(axis=(0, 1))
    return may_tell.nonzero()[0]


def _may_tell(census: Census, target: _Target, at: int, ranges: Ranges) -> bool:
    """Return False if these ranges, of some or all of the rows, rule out what `_tells` asks."""
    n_mixed = np.count_nonzero(ranges.are_mixed)
    if not n_mixed or census.bin_layout.categorical[at]:
        return not n_mixed
    return bool(n_mixed < target.n_classes) if target.n_classes else ranges.rise or ranges.fall


def _tells(census: Census, target: _Target, at: int, ranges: Ranges) -> bool:
    """Return whether the labels are a plain function of the feature at this position.

    That is a table of a few values, a range of numbers for each class, or a monotone curve.
    """
    layout, n_rows = census.bin_layout, ranges.sizes.sum()
    is_categorical, is_mixed = layout.categorical[at], ranges.are_mixed
    _, pure_labels = np.unique(ranges.least[~is_mixed], return_inverse=True)
    n_uncommon = n_rows - np.bincount(pure_labels, ranges.sizes[~is_mixed]).max(initial=0)
    # Among many features, more rows line up by chance.
    if n_uncommon < max(_LEAST_UNCOMMON, 2 * len(census.table.cuts.bins).bit_length()):
        return False
    most_values, is_code = n_rows // _ROWS_PER_VALUE, layout.sizes[at] <= _FEW_BINS
    if (is_categorical or is_code) and not is_mixed.any() and len(ranges.bins) <= most_values:
        return True
    largest_mixed = census.counts_of(at)[ranges.bins[is_mixed]].max(initial=0)
    if is_categorical or largest_mixed > min(census.rows.n_rows // _SMALL_BIN, n_uncommon // 2):
        return False
    if not target.n_classes:
        return ranges.rise or ranges.fall
    classes, bins = np.column_stack((ranges.least, ranges.most)).ravel(), ranges.bins.repeat(2)
    firsts = bins[np.unique(classes, return_index=True)[1]]
    lasts = bins[::-1][np.unique(classes[::-1], return_index=True)[1]]
    order = np.lexsort((lasts, firsts))
    return len(order) <= most_values and bool((lasts[order][:-1] <= firsts[order][1:]).all())

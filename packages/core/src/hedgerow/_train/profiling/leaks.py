"""Finding the features that alone predict a target perfectly."""

from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np

from hedgerow._data import Targets
from hedgerow.interfaces import Flags, HostArray, Sums

from .sample import Sample

#: Only the first targets are checked.
_MOST_TARGETS: Final = 16

#: A feature gets the full check only if it tells so many rows of two labels apart. Fewer rows off
#: the commonest label could line up by chance.
_SCREENED: Final = 10

#: A value tells its rows' label only if values have this many rows each, on average.
_ROWS_PER_VALUE: Final = 5

#: A number of at most this many bins may be a code, whose order means nothing.
_FEW_BINS: Final = 32

#: A cut may miss the point at which the label changes, so a bin with at most one in this many of
#: the rows may have several labels.
_SMALL_BIN: Final = 32


class _Target(NamedTuple):
    """One target's labels in the sample."""

    name: str | None
    labels: HostArray
    are_classes: bool
    known: Flags | slice = slice(None)  #: the rows whose label is not masked


def leaks(sample: Sample, bins: HostArray, targets: Targets) -> Iterator[tuple[str | None, int]]:
    """Yield a target's name and a feature's number for each feature that gives a target away."""
    layout = sample.bin_layout
    codes = (layout.categorical | (layout.sizes <= _FEW_BINS)).nonzero()[0]
    # Among many features, more rows line up by chance.
    least_rows = max(_SCREENED, 2 * len(sample.table.cuts.bins).bit_length())
    found = _targets(sample, targets)
    if targets.task == "binary" and sample.size < sample.rows.n_rows:
        n_positive = np.count_nonzero(found[0].labels)
        if min(n_positive, sample.size - n_positive) < least_rows:
            # The sample has too little of a rare class.
            labels = sample.rows.ops.to_host(sample.rows.labels)[:, 0]
            sample = sample.with_rows(labels == (n_positive < least_rows), 4 * least_rows)
            bins, found = sample.bins(), _targets(sample, targets)
    for name, labels, are_classes, known in found:
        labels, own = labels[known], bins[known]
        for at in _screened(own, labels, are_classes, codes):
            is_ordered = not layout.categorical[at]
            if _tells(own[:, at], labels, are_classes, is_ordered, least_rows):
                yield name, int(sample.features[at])


def _targets(sample: Sample, targets: Targets) -> list[_Target]:
    numbered = [f"y{at}" for at in range(_MOST_TARGETS)] if targets.n_columns > 1 else [None]
    rows, names = sample.rows, targets.names or numbered
    if targets.task == "multiclass":
        return [_Target(names[0], sample.of_device(rows.labels).argmax(axis=1), are_classes=True)]
    # A target's label is repeated for each of its outputs, such as its quantiles.
    step = rows.labels.shape[1] // targets.n_columns
    outputs = slice(0, _MOST_TARGETS * step, step)
    labels = sample.of_device(rows.labels, outputs).T
    if rows.bounds is not None:
        times = sample.of_host(rows.bounds)[:, 0]
        return [_Target("time", times, False), _Target("event", labels[0], True)]
    found = [_Target(*own, targets.are_classes) for own in zip(names, labels, strict=False)]
    if rows.weights is None or rows.weights.shape[1] == 1:
        return found
    known = sample.of_device(rows.weights, outputs).T > 0
    return [own._replace(known=flags) for own, flags in zip(found, known, strict=True)]


def _screened(bins: HostArray, labels: HostArray, are_classes: bool, codes: Sums) -> list[int]:
    """Return the positions of the features that tell a few rows of different labels apart.

    Numbers must do so by their order, and the features at the positions `codes` in any way.
    """
    if len(labels) < 2 * _SCREENED:
        return []
    if are_classes and labels.dtype.kind == "i":
        # The two commonest of several classes.
        pair = np.bincount(labels, minlength=2).argsort(stable=True)[-2:]
        sides = labels == pair[0], labels == pair[1]
    else:
        in_order = np.sort(labels)
        low, high = in_order[_SCREENED - 1], in_order[-_SCREENED]
        if low == high:
            return []
        sides = labels <= low, labels >= high
    one, other = (bins[side.nonzero()[0][:_SCREENED]] for side in sides)
    if not (len(one) and len(other)):
        return []
    one.sort(axis=0)
    other.sort(axis=0)
    middle, other_middle = one[len(one) // 2], other[len(other) // 2]
    may_tell = ((one[-1] <= other[0]) | (other[-1] <= one[0])) & (middle != other_middle)
    if len(codes):
        may_tell[codes] |= (one[:, None, codes] != other[:, codes]).all(axis=(0, 1))
    return list(may_tell.nonzero()[0].tolist())


def _tells(
    bins: HostArray, labels: HostArray, are_classes: bool, is_ordered: bool, least_rows: int
) -> bool:
    """Return whether the labels are a plain function of one feature.

    That is a table of a few values, a range of numbers for each class, or a monotone curve.
    """
    order = labels.argsort()
    labels, bins = labels[order], bins[order].astype(np.intp)
    bounds = np.concatenate(([True], labels[1:] != labels[:-1], [True])).nonzero()[0]
    n_uncommon, most_values = len(bins) - np.diff(bounds).max(), len(bins) // _ROWS_PER_VALUE
    if n_uncommon < least_rows:
        return False
    sizes, some_label = np.bincount(bins), np.empty(bins.max() + 1, labels.dtype)
    some_label[bins] = labels
    largest_mixed = sizes[bins[some_label[bins] != labels]].max(initial=0)
    if largest_mixed == 0 and np.count_nonzero(sizes) <= most_values:
        return True
    if not is_ordered or largest_mixed > min(len(bins) // _SMALL_BIN, n_uncommon // 2):
        return False
    least, most = (own.reduceat(bins, bounds[:-1]) for own in (np.minimum, np.maximum))
    if are_classes:
        by_range = np.lexsort((most, least))
        least, most = least[by_range], most[by_range]
    is_monotone = (most[:-1] <= least[1:]).all() or (most[1:] <= least[:-1]).all()
    return bool(is_monotone and not (are_classes and len(least) > most_values))

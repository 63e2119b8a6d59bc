"""Encoded data on a rank's device."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import MAX_ROWS, Array, DataError, Features

from .fixed_point import Rows
from .layout import Layout


@dataclass(frozen=True)
class Dataset:
    """One rank's part of a training or evaluation set."""

    features: Features
    rows: Rows
    offsets: Array | None  #: (rows, outputs) float64: the user's `base_margin`
    kept: Array | None = None  #: a flag for each row that was given, if any was dropped


def load_dataset(
    layout: Layout,
    name: str,
    features: Features,
    labels: Array,
    weights: Array | None,
    offsets: Array | None,
) -> Dataset:
    """Mask the NaN labels and drop the rows that have no weight, as if they had never come.

    Each array may be on the host or on the device.
    """
    ranks, backend, xp = layout.row_ranks, layout.backend, layout.backend.xp
    labels = backend.to_device(labels)
    masked, kept = xp.isnan(labels), None
    own = [bool(xp.any(masked)), 0 if weights is None else weights.shape[1]]
    any_masked, weight_columns = ranks.allreduce(np.array(own, np.int64), "max").tolist()
    if any_masked or weight_columns:
        weights = np.ones((1, 1)) if weights is None else weights
        weights = xp.astype(backend.to_device(weights), xp.float64)
        weights = xp.where(masked, 0.0, weights) if any_masked else weights
        weights = xp.broadcast_to(weights, (len(labels), max(weights.shape[1], weight_columns)))
        labels = xp.where(weights > 0, labels, 0)
        if not xp.all(weighty := xp.any(weights > 0, axis=1)):
            features = _take_rows(layout, features, xp.nonzero(weighty)[0])
            labels, weights, kept = labels[weighty], weights[weighty], weighty
            offsets = None if offsets is None else offsets[weighty]
        weights = _narrowest(layout, weights)

    counts = np.concatenate(ranks.allgather(np.array([len(labels)]))).tolist()
    with layout.ranks.together():
        if sum(counts) == 0:
            raise DataError(f"The {name} has no rows, or only rows whose weight is zero.")
        if sum(counts) > MAX_ROWS:
            raise DataError(f"The {name} has {sum(counts):,} rows; the limit is {MAX_ROWS:,}.")
    rows = Rows(
        ops=backend,
        collective=ranks,
        labels=xp.ascontiguousarray(labels),
        weights=None if weights is None else xp.ascontiguousarray(xp.astype(weights, xp.float32)),
        first_row=sum(counts[: ranks.rank]),
        n_rows=sum(counts),
        peers=layout.column_ranks,
    )
    return Dataset(backend.load_features(features), rows, offsets, kept)


def _take_rows(layout: Layout, features: Features, rows: Array) -> Features:
    backend = layout.backend
    if issparse(features) or isinstance(features, np.ndarray):
        return features[backend.to_host(rows)]
    return backend.xp.take(backend.to_device(features), rows, axis=0)


def _narrowest(layout: Layout, weights: Array) -> Array | None:
    """One column if all are equal, and None if all weights are one, on every rank."""
    xp = layout.backend.xp
    own = [bool(xp.any(weights != weights[:, :1])), bool(xp.any(weights != 1))]
    by_output, by_row = layout.row_ranks.allreduce(np.array(own, np.int64), "max")
    if by_output:
        return weights
    return weights[:, :1] if by_row else None

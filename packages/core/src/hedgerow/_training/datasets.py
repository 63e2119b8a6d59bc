"""Encoded data on a rank's device."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse

from hedgerow.interfaces import MAX_ROWS, Array, DataError, Features, HostArray

from .fixed_point import Rows
from .layout import Layout


@dataclass(frozen=True)
class Dataset:
    """One rank's part of a training or evaluation set."""

    features: Features
    rows: Rows


def load_dataset(
    layout: Layout, name: str, features: Features, labels: HostArray, weights: HostArray | None
) -> Dataset:
    """Mask the NaN labels and drop the rows that have no weight, as if they had never come."""
    ranks, backend = layout.row_ranks, layout.backend
    masked = np.isnan(labels)
    own = [masked.any(), 0 if weights is None else weights.shape[1]]
    any_masked, weight_columns = ranks.allreduce(np.array(own, np.int64), "max")
    if any_masked or weight_columns:
        weights = np.ones((len(labels), 1), np.float32) if weights is None else weights
        weights = np.where(masked, np.float32(0), weights) if any_masked else weights
        weights = np.broadcast_to(weights, (len(labels), max(weights.shape[1], weight_columns)))
        labels = np.where(weights > 0, labels, 0)
        if not (weighty := weights.any(axis=1)).all():
            features = _take_rows(layout, features, np.flatnonzero(weighty))
            labels, weights = labels[weighty], weights[weighty]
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
        labels=backend.to_device(np.ascontiguousarray(labels)),
        weights=None if weights is None else backend.to_device(np.ascontiguousarray(weights)),
        first_row=sum(counts[: ranks.rank]),
        n_rows=sum(counts),
    )
    return Dataset(backend.load_features(features), rows)


def _take_rows(layout: Layout, features: Features, rows: HostArray) -> Features:
    if issparse(features) or isinstance(features, np.ndarray):
        return features[rows]
    backend = layout.backend
    return backend.xp.take(backend.to_device(features), backend.to_device(rows), axis=0)


def _narrowest(layout: Layout, weights: HostArray) -> Array | None:
    """One column if all are equal, and None if all weights are one, on every rank."""
    own = [(weights != weights[:, :1]).any(), (weights != 1).any()]
    by_output, by_row = layout.row_ranks.allreduce(np.array(own, np.int64), "max")
    if by_output:
        return weights
    return weights[:, :1] if by_row else None

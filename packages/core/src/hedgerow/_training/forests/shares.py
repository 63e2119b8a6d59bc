"""Which rank grows which trees, and on which rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from hedgerow.interfaces import Array, Features, SingleRank

from ..datasets import Dataset
from ..layout import Layout

#: The values of `data_split` under which each rank grows whole trees alone.
APART = ("broadcast", "local")


@dataclass(frozen=True)
class Share:
    """This rank's trees, with the data and the ranks that they are grown with."""

    trees: range
    layout: Layout
    data: Dataset


def share_of(layout: Layout, data: Dataset, n_trees: int, data_split: str) -> Share:
    ranks, rows = layout.row_ranks, data.rows
    if data_split not in APART or ranks.size == 1:
        return Share(range(n_trees), layout, data)
    alone = replace(rows, collective=SingleRank())
    if data_split == "broadcast":
        takes_part, features = np.ones(ranks.size, bool), _all_features(layout, data.features)
        labels = _all_rows(layout, rows.labels)
        weights = None if rows.weights is None else _all_rows(layout, rows.weights)
        data = Dataset(features, replace(alone, labels=labels, weights=weights, first_row=0), None)
    else:
        takes_part = np.concatenate(ranks.allgather(np.array([len(rows.labels) > 0])))
        data = replace(data, rows=replace(alone, n_rows=len(rows.labels)))
    # The first ranks take one more tree each, if the trees do not share out evenly.
    each, spare = divmod(n_trees, int(takes_part.sum()))
    counts = takes_part * (each + (takes_part.cumsum() <= spare))
    trees = [range(*ends) for ends in pairwise([0, *counts.cumsum().tolist()])]
    return Share(trees[ranks.rank], replace(layout, row_ranks=SingleRank()), data)


def _all_rows(layout: Layout, array: Array) -> Array:
    parts = layout.row_ranks.allgather(layout.backend.to_host(array))
    return layout.backend.to_device(np.concatenate(parts))


def _all_features(layout: Layout, features: Features) -> Features:
    own = features if sparse.issparse(features) else layout.backend.to_host(features)
    parts = [part for part in layout.row_ranks.allgather_objects(own) if part.shape[0]]
    if any(map(sparse.issparse, parts)):
        whole = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        whole = np.concatenate(parts)
    return layout.backend.load_features(whole)

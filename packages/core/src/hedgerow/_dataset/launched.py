"""Which of the `Batches` that a launcher gives a rank are scanned, and which are joined."""

from typing import Any

from hedgerow.interfaces import Batches, Collective

from .given import GivenData, GivenLabels
from .memory_budget import check_joining

#: A share of this size is one batch anyway, and is read faster without a scan.
JOINED_BYTES = 2**24


def joined(table: Any) -> Any:
    return table.joined() if isinstance(table, Batches) else table


def ready_to_fit(sets: list[GivenData], ranks: Collective, needs_values: bool) -> list[GivenData]:
    """Join the labels of the training and evaluation sets, and the features unless they are large.

    Large features are left for a scan, unless the fit `needs_values` to find cuts of its own.
    """
    features = [own.X for own in sets]
    others = [argument for own in sets for argument in own.labels]
    is_large = any(ranks.allgather_objects(_size(features + others) > JOINED_BYTES))
    scans = is_large and not needs_values and isinstance(features[0], Batches)
    with ranks.together():
        if is_large:
            n_rows = sum(table.shape[0] for table in features)
            n_outputs = (*getattr(sets[0].labels.y, "shape", (0,)), 1)[1]
            check_joining(ranks, n_rows, n_outputs, _size(others), 0 if scans else _size(features))
        return [
            GivenData(X if scans else joined(X), GivenLabels(*map(joined, labels)))
            for X, labels in sets
        ]


def _size(tables: list[Any]) -> int:
    return sum(table.n_bytes for table in tables if isinstance(table, Batches))

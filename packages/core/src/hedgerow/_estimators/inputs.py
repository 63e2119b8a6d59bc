"""From the arguments of `fit` to encoded data sets that all ranks agree on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._data import Schema, Targets, labels_on, on_host, table_on, weights_on
from hedgerow._training.checkpoints import label_digest
from hedgerow._training.datasets import Dataset, load_dataset
from hedgerow._training.layout import Layout
from hedgerow.interfaces import DataError, ParameterError


@dataclass(frozen=True)
class Encoder:
    """Reads labelled data as the model does."""

    layout: Layout
    schema: Schema
    targets: Targets

    def dataset(
        self, name: str, X: Any, y: Any, sample_weight: Any = None, *, unknown_category: str
    ) -> Dataset:
        layout, ops = self.layout, self.layout.backend
        with layout.ranks.together():
            labels = labels_on(ops, self.targets, y)
            if layout.columns:
                owned = layout.columns if layout.column_ranks.size > 1 else None
                features = self.schema.encode(table_on(ops, X), unknown_category, owned)
            else:
                features = np.empty((len(labels), 0), np.float32)
            if features.shape[0] != len(labels):
                raise DataError(
                    f"The {name} has inconsistent numbers of samples: X has "
                    f"{features.shape[0]:,} rows, and y has {len(labels):,}."
                )
            weights = weights_on(ops, sample_weight, *labels.shape)
            if self.targets.task == "multiclass" and weights is not None and weights.shape[1] > 1:
                raise DataError("A multiclass target takes one sample weight per row.")
        if layout.column_ranks.size > 1:
            digest = label_digest(on_host(ops, labels), on_host(ops, weights))
            digests = layout.column_ranks.allgather_objects(digest)
            with layout.ranks.together():
                if len(set(digests)) > 1:
                    raise DataError(
                        f"The ranks have different labels or weights for the {name}. Under "
                        "data_split='column' each passes all of them, in the same row order."
                    )
        return load_dataset(layout, name, features, labels, weights)


def evaluation_sets(eval_set: Any) -> list[tuple[Any, ...]]:
    """Each item is ``(X, y)`` or ``(X, y, sample_weight)``."""
    items = [] if eval_set is None else eval_set
    if not isinstance(items, list | tuple) or not all(
        isinstance(item, list | tuple) and len(item) in (2, 3) for item in items
    ):
        raise ParameterError("eval_set must be a list of (X, y) or (X, y, sample_weight) tuples.")
    return [tuple(item) for item in items]

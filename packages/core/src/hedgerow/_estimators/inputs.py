"""From the arguments of `fit` to encoded data sets that all ranks agree on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._data import Schema, Targets, labels_on, on_host, read_margins, table_on, weights_on
from hedgerow._training.checkpoints import own_digest
from hedgerow._training.datasets import Dataset, load_dataset
from hedgerow._training.layout import Layout
from hedgerow.interfaces import Array, DataError, Floats, HostArray, Objective, ParameterError


@dataclass(frozen=True)
class Encoder:
    """Reads labelled data as the model does."""

    layout: Layout
    schema: Schema
    targets: Targets
    objective: Objective
    target_weights: Floats | None
    replaced_margin: HostArray | float = 0.0

    def dataset(
        self,
        name: str,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        *,
        unknown_category: str,
    ) -> Dataset:
        layout, ops = self.layout, self.layout.backend
        repeats = len(self.objective.leaf_quantiles) or 1
        with layout.ranks.together():
            labels = labels_on(ops, self.targets, y)
            self._check_labels(name, labels)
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
            shape = len(labels), labels.shape[1] * repeats
            offsets = read_margins(ops, base_margin, *shape, self.replaced_margin)
        given = layout.ranks.allgather_objects(offsets is not None)
        with layout.ranks.together():
            if len(set(given)) > 1:
                raise DataError(f"Only some ranks have a base_margin for the {name}.")
        if layout.column_ranks.size > 1:
            own = tuple(own_digest(on_host(ops, array)) for array in (labels, weights, offsets))
            digests = layout.column_ranks.allgather_objects(own)
            with layout.ranks.together():
                if len(set(digests)) > 1:
                    raise DataError(
                        f"The ranks have different labels, weights or margins for the {name}. "
                        "Under data_split='column' each passes all of them, in the same row order."
                    )
        if repeats > 1:
            labels = ops.xp.repeat(ops.to_device(labels), repeats, axis=1)
            if weights is not None and weights.shape[1] > 1:
                weights = ops.xp.repeat(ops.to_device(weights), repeats, axis=1)
        data = load_dataset(layout, name, features, labels, weights, offsets)
        if self.target_weights is None:
            return data
        rows = replace(data.rows, output_weights=self.target_weights.repeat(repeats))
        return replace(data, rows=rows)

    def _check_labels(self, name: str, labels: Array) -> None:
        ops, xp, rule = self.layout.backend, self.layout.backend.xp, self.objective.label_rule
        if rule is None:
            return
        wide = xp.astype(ops.to_device(labels), xp.float64)
        if xp.any(wrong := ~rule.holds(wide) & ~xp.isnan(wide)):
            row, at = np.argwhere(ops.to_host(wrong))[0].tolist()
            target = self.targets.names[at] if self.targets.names else at
            raise DataError(
                f"The objective {self.objective.name} needs labels {rule.wanted}, but the {name} "
                f"has {float(wide[row, at]):g} in row {row} of target {target!r}."
            )


def evaluation_sets(eval_set: Any) -> list[tuple[Any, ...]]:
    """Each item is ``(X, y)``, to which `sample_weight` and then `base_margin` may be added."""
    items = [] if eval_set is None else eval_set
    if not isinstance(items, list | tuple) or not all(
        isinstance(item, list | tuple) and len(item) in (2, 3, 4) for item in items
    ):
        raise ParameterError(
            "eval_set must be a list of (X, y), (X, y, sample_weight) "
            "or (X, y, sample_weight, base_margin) tuples."
        )
    return [tuple(item) for item in items]

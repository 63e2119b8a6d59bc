"""Class weights, folded into the rows' own."""

import numpy as np

from hedgerow.interfaces import Array, Floats

from .rows import Rows


def fixed_class_weights(rows: Rows, choice: Floats | str | None) -> Floats | None:
    """Return (targets, classes) weights: those given, or those that balance these rows' classes."""
    if not isinstance(choice, str):
        return choice
    shares = rows.column_means(lambda labels: labels)
    shares = shares[None] if rows.task == "multiclass" else np.column_stack((1 - shares, shares))
    present = shares > 0
    return 1 / np.where(present, shares * present.sum(axis=1, keepdims=True), 1.0)


def with_class_weights(rows: Rows, weights: Floats | None) -> Rows:
    """Return the rows weighed by their classes. Each of several labels weighs its own cells."""
    if weights is None:
        return rows
    ops, xp = rows.ops, rows.ops.xp
    table = ops.to_device(weights)

    def factors(labels: Array) -> Array:
        wide = xp.astype(labels, xp.float64)
        if rows.task == "multiclass":
            return xp.take(table[0], xp.argmax(wide, axis=1))[:, None]
        return xp.where(wide > 0, table[:, 1], table[:, 0])

    return rows.reweighted(ops.map_rows(factors, rows.labels))


def favour_positives(rows: Rows, scale_pos_weight: float) -> Rows:
    """Return the rows with the weight of each positive label multiplied by that factor."""
    if scale_pos_weight == 1:
        return rows
    return with_class_weights(rows, np.array([[1.0, scale_pos_weight]]))

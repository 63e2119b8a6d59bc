"""Class weights, folded into the rows' own."""

import numpy as np

from hedgerow.interfaces import Array, Floats

from .rows import Rows


def balancing(rows: Rows, one_hot: bool) -> Floats:
    """(outputs, classes): the weights that would give all classes of an output an equal share."""
    shares = rows.column_means(lambda labels: labels)
    shares = shares[None] if one_hot else np.column_stack((1 - shares, shares))
    present = shares > 0
    return 1 / np.where(present, shares * present.sum(axis=1, keepdims=True), 1.0)


def with_class_weights(rows: Rows, weights: Floats, one_hot: bool) -> Rows:
    """Each of several labels weighs its own cells."""
    ops, xp = rows.ops, rows.ops.xp
    table = ops.to_device(weights)

    def factors(labels: Array) -> Array:
        wide = xp.astype(labels, xp.float64)
        if one_hot:
            return xp.take(table[0], xp.argmax(wide, axis=1))[:, None]
        return xp.where(wide > 0, table[:, 1], table[:, 0])

    return rows.reweighted(ops.map_rows(factors, rows.labels))


def favour_positives(rows: Rows, scale_pos_weight: float) -> Rows:
    """Return the rows with the weight of each positive label multiplied by that factor."""
    if scale_pos_weight == 1:
        return rows
    xp = rows.ops.xp

    def factors(labels: Array) -> Array:
        positive = xp.astype(labels, xp.float64)
        return positive * scale_pos_weight + (1.0 - positive)

    return rows.reweighted(rows.ops.map_rows(factors, rows.labels))

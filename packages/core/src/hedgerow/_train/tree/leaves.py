"""The steps in a finished tree's leaves."""

import numpy as np

from hedgerow._dataset.order_statistics import BATCH_VALUES, GlobalOrder, SortedColumn
from hedgerow._dataset.rows import Rows, sum_bits, whole_weights
from hedgerow._model.levels import splits_by_level
from hedgerow.interfaces import (
    LEAF,
    Array,
    Floats,
    HostArray,
    Indices,
    LeafQuantiles,
    Objective,
    ParameterError,
    Sums,
    Trees,
)
from hedgerow.interfaces.formulas import fixed_scale, mean_step, quantile_places

from .constraints import child_bounds

#: A residual's 32 bits and its node's number share the 53 bits of a float64.
_NODE_STRIDE, _MAX_NODES = 2.0**32, 2**21

#: A residual of this many spreads is an outlier, unless so many rows of its leaf have one.
_FAR, _LEAST_FAR_ROWS = 8.0, 10.0


def leaf_sums(
    rows: Rows, gradients: Array, magnitudes: Floats, row_nodes: Array, leaves: Indices
) -> Floats:
    """Return (leaves, lanes) sums over all ranks of gradients of at most these magnitudes."""
    scales = fixed_scale(magnitudes, sum_bits(rows.n_rows))
    sums = rows.ops.fixed_sums(
        rows.part(gradients), scales, rows.part(row_nodes), int(leaves[-1]) + 1
    )
    return np.asarray(rows.combined(sums[leaves]) / scales)


def leaf_means(tree: Trees, sums: Floats, otherwise: Floats) -> Floats:
    """Return the (leaves, outputs) means, from sums of weighted values and then of weights.

    A leaf with no weight for an output takes the mean of its nearest ancestor that has some.
    """
    n_outputs, is_leaf = len(otherwise), tree.feature == LEAF

    def means(some: Floats, inherited: Floats) -> Floats:
        weights = some[:, n_outputs:]
        own = some[:, :n_outputs] / np.where(weights > 0, weights, 1.0)
        return own if weights.all() else np.where(weights > 0, own, inherited)

    if sums[:, n_outputs:].all():
        return means(sums, otherwise)
    by_node, levels = np.zeros((len(is_leaf), sums.shape[1])), splits_by_level(tree)
    by_node[is_leaf] = sums
    for parents in reversed(levels):
        by_node[parents] = by_node[tree.left[parents]] + by_node[tree.left[parents] + 1]
    values = np.empty((len(is_leaf), n_outputs))
    values[:1] = means(by_node[:1], otherwise)
    for parents in levels:
        for children in (tree.left[parents], tree.left[parents] + 1):
            values[children] = means(by_node[children], values[parents])
    return np.asarray(values[is_leaf])


def residual_quantiles(
    rows: Rows, margins: Array, row_nodes: Array, leaves: Indices, levels: Floats
) -> Floats:
    """Return each leaf's weighted quantiles of ``labels - margins``, over all ranks' rows.

    A quantile that falls between two residuals is their mean. A leaf with no weight gets zero.
    """
    if leaves[-1] >= _MAX_NODES:
        raise ParameterError(f"Quantile leaves need a max_leaves of {_MAX_NODES // 2:,} at most.")
    weights = None if rows.weights is None else whole_weights(rows, rows.weights)
    bases = leaves * _NODE_STRIDE
    step = max(1, BATCH_VALUES * rows.collective.size // rows.n_rows)
    quantiles = np.zeros((len(levels), len(leaves)))
    for start in range(0, len(levels), step):
        outputs = range(start, min(start + step, len(levels)))
        columns = [_sorted_keys(rows, margins, weights, row_nodes, output) for output in outputs]
        order = GlobalOrder(columns, rows.collective)
        owners, limits = np.arange(len(columns)).repeat(len(leaves)), np.tile(bases, len(columns))
        ends = order.count(owners, limits + _NODE_STRIDE / 2).reshape(len(columns), -1)
        sizes = np.diff(ends, prepend=0)
        filled = sizes > 0
        for within in quantile_places(sizes, levels[outputs, None]):
            places = ends - sizes + within
            keys = order.select(owners[filled.ravel()], places[filled]) - limits[filled.ravel()]
            quantiles[start : outputs.stop][filled] += _residuals(keys.astype(np.int64)) / 2
    return quantiles.T


def quantile_rule(objective: Objective, n_rows: int, n_outputs: int) -> LeafQuantiles | None:
    """Return the rule for a loss whose leaves are quantiles, or None for any other."""
    if not objective.leaf_quantiles:
        return None
    return LeafQuantiles(
        levels=np.resize(objective.leaf_quantiles, n_outputs),
        far=_FAR if objective.is_robust and objective.scales_targets else np.inf,
        # In a tiny table a few rows are a real group.
        least_far_rows=min(_LEAST_FAR_ROWS, n_rows / 20),
    )


def quantile_steps(
    rows: Rows, margins: Array, row_nodes: Array, leaves: Indices, rule: LeafQuantiles
) -> Floats:
    """Return the `residual_quantiles`, limited where a small leaf's is a lone outlier."""
    steps, far = residual_quantiles(rows, margins, row_nodes, leaves, rule.levels), rule.far
    if not (abs(steps) > far).any():
        return steps
    xp = rows.ops.xp

    def are_far(labels: Array, own_margins: Array, weights: Array | None) -> Array:
        residuals = xp.astype(labels, xp.float64) - xp.astype(own_margins, xp.float64)
        if weights is not None:
            residuals = xp.where(xp.astype(weights, xp.float64) > 0, residuals, 0.0)
        return xp.astype(xp.concat((residuals < -far, residuals > far), axis=1), xp.float32)

    flags = rows.ops.map_rows(are_far, rows.labels, margins, rows.weights)
    counts = leaf_sums(rows, flags, np.ones(flags.shape[1]), row_nodes, leaves)
    down, up = np.hsplit(np.where(counts < rule.least_far_rows, far, np.inf), 2)
    return np.asarray(steps.clip(-down, up))


def _sorted_keys(
    rows: Rows, margins: Array, weights: Array | None, row_nodes: Array, output: int
) -> SortedColumn:
    """Return one sorted key for each row, in the order of its node and then of its residual."""
    ops, xp = rows.ops, rows.ops.xp

    def key(labels: Array, own_margins: Array, nodes: Array) -> Array:
        residuals = xp.astype(labels, xp.float64) - xp.astype(own_margins, xp.float64)
        bits = xp.astype(residuals[:, 0], xp.float32).view(xp.int32)
        ordered = xp.astype(xp.where(bits < 0, -(bits & (2**31 - 1)), bits), xp.float64)
        return xp.astype(nodes, xp.float64) * _NODE_STRIDE + ordered

    own = slice(output, output + 1)
    keys = ops.map_rows(key, rows.labels[:, own], margins[:, own], row_nodes)
    if weights is None:
        return SortedColumn(xp.sort(keys), ops=ops)
    order = xp.argsort(keys)
    own_weights = xp.take(weights[:, min(output, weights.shape[1] - 1)], order)
    return SortedColumn(xp.take(keys, order), ops=ops).weighted(own_weights)


def _residuals(ordered: Sums) -> Floats:
    return np.sign(ordered) * np.abs(ordered).astype(np.int32).view(np.float32)


def make_monotone(tree: Trees, steps: Floats, signs: HostArray) -> Floats:
    """Clip the leaves' steps into the order that `signs`, (features, outputs), asks for.

    The search has kept to it already, but with gradients that were rounded, sketched or only signs.
    """
    is_leaf, levels = tree.feature == LEAF, splits_by_level(tree)
    means = np.zeros((len(is_leaf), steps.shape[1]))
    means[is_leaf] = steps
    for parents in reversed(levels):
        left = tree.left[parents]
        covers = tree.cover[left, None], tree.cover[left + 1, None]
        means[parents] = mean_step(means[left], means[left + 1], *covers)

    bounds = np.full((len(is_leaf), 2, steps.shape[1]), [[-np.inf], [np.inf]])
    for parents in levels:
        left = tree.left[parents]
        sides = means[left], means[left + 1], means[parents]
        narrowed = child_bounds(bounds[parents], signs[tree.feature[parents]], *sides)
        bounds[left], bounds[left + 1] = narrowed[0::2], narrowed[1::2]
    return np.clip(steps, bounds[is_leaf, 0], bounds[is_leaf, 1])

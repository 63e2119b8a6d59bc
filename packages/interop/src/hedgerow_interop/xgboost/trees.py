"""Reading one of XGBoost's trees."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow.interfaces import INDEX, LEAF, WORD, Floats, HostArray, Sums, Trees

from ..common import as_float32
from .document import Field
from .numbering import NO_CHILD, renumbered

#: The value that stands for infinity when rounding to float32.
_PAST_FLOAT32: Final = 2.0**128


@dataclass(frozen=True)
class ReadTree:
    tree: Trees  #: without bitsets, which need the categories of all trees
    sent_right: dict[int, Sums]  #: XGBoost's codes, for each categorical split in order
    has_statistics: bool


def read_tree(tree: Field, weight: float) -> ReadTree:
    """Convert one XGBoost tree. `weight` is the factor that DART's dropout left on its leaves."""
    count = tree["tree_param"]["num_nodes"].count_in_text()
    width = max(1, tree["tree_param"].get("size_leaf_vector", "1").count_in_text())
    old_left, old_right = (tree[f"{side}_children"].integers(count) for side in ("left", "right"))
    if count == 0:
        raise tree.fault("has no nodes")
    kinds = tree.get("split_type", [0] * count).integers(count)
    missing_left = tree["default_left"].integers(count)
    conditions = tree["split_conditions"].floats(count)
    # No threshold sends every number right, but one sends them all left.
    swapped = (conditions == -np.inf) & (kinds == 0) & (old_left != NO_CHILD)
    if width == 1 and ((old_left == NO_CHILD) != (old_right == NO_CHILD)).any():
        raise tree.fault("has a node with one child")
    try:
        order, left = renumbered(old_left, old_right, swapped)
    except ValueError as error:
        raise tree.fault(f"is not a tree: {error}") from None

    is_split = left != NO_CHILD
    splits, leaves = order[is_split], order[~is_split]
    features = tree["split_indices"].integers(count)
    if not np.isin(kinds[splits], (0, 1)).all() or not np.isin(missing_left[splits], (0, 1)).all():
        raise tree.fault("has a split_type or default_left other than 0 and 1")
    if ((features[splits] < 0) | (features[splits] > np.iinfo(INDEX).max)).any():
        raise tree.fault("splits on a feature that does not exist")
    numeric, thresholds = splits[kinds[splits] == 0], np.zeros(count)
    if np.isnan(conditions[numeric]).any():
        raise tree["split_conditions"].fault("has a threshold that is not a number")
    thresholds[numeric] = np.where(swapped[numeric], np.inf, _last_below(conditions[numeric]))

    values = conditions[leaves, None] if width == 1 else _vectors(tree, leaves, count, width)
    if not np.isfinite(values).all():
        raise tree.fault("has a leaf that is not finite")
    gain, cover = _statistics(tree, order, left, count, width)
    sets = _category_sets(tree)
    categorical = np.flatnonzero(is_split & (kinds[order] == 1)).tolist()
    if any(order[node] not in sets for node in categorical):
        raise tree["categories_nodes"].fault("lacks a categorical split")
    ours = Trees(
        n_nodes=np.array([len(order)], INDEX),
        feature=np.where(is_split, features[order], LEAF).astype(INDEX),
        left=np.maximum(left, 0).astype(INDEX),
        threshold=thresholds[order],
        missing_left=is_split & (missing_left != swapped)[order],
        n_words=np.zeros(len(order), INDEX),
        gain=np.where(is_split, gain, 0.0),
        cover=cover,
        bitsets=np.zeros(0, WORD),
        values=as_float32(values * weight),
    )
    return ReadTree(ours, {node: sets[order[node]] for node in categorical}, "sum_hessian" in tree)


def _last_below(conditions: Floats) -> Floats:
    """Return the largest float64 that is below each condition once it is rounded to float32.

    Such thresholds do XGBoost's rounding of the features, so no kernel has to.
    """
    with np.errstate(over="ignore"):
        before = np.nextafter(as_float32(conditions), np.float32(-np.inf)).astype(np.float64)
    middle = np.clip([before, conditions], -_PAST_FLOAT32, _PAST_FLOAT32).mean(axis=0)
    rounds_up = as_float32(middle) >= conditions
    return np.asarray(np.where(rounds_up, np.nextafter(middle, -np.inf), middle))


def _vectors(tree: Field, leaves: Sums, count: int, width: int) -> HostArray:
    if "leaf_weights" not in tree:  # As in XGBoost 3.1 and earlier.
        return tree["base_weights"].floats(count * width).reshape(count, width)[leaves]
    weights, rows = tree["leaf_weights"].floats(), tree["right_children"].integers()[leaves]
    if len(weights) % width or rows.min() < 0 or rows.max() >= len(weights) // width:
        raise tree["leaf_weights"].fault("lacks the values of a leaf")
    if len(np.unique(rows)) < len(rows):
        raise tree["right_children"].fault("gives two leaves the same values")
    return weights.reshape(-1, width)[rows]


def _statistics(
    tree: Field, order: Sums, left: Sums, count: int, width: int
) -> tuple[Floats, Floats]:
    """Return each node's gain and cover. Without any, a split gains 1 and a leaf covers 1."""
    if width > 1 and "sum_hessian" not in tree:
        cover = np.ones(len(order))
        for node in np.flatnonzero(left != NO_CHILD)[::-1]:
            cover[node] = cover[left[node]] + cover[left[node] + 1]
        return np.ones(len(order)), cover
    both = np.array([tree[name].floats(count)[order] for name in ("loss_changes", "sum_hessian")])
    if not np.isfinite(both).all():
        raise tree.fault("has loss_changes or sum_hessian that are not finite")
    gain, hessian = np.maximum(both, 0.0)
    return gain, hessian / width


def _category_sets(tree: Field) -> dict[int, Sums]:
    nodes, codes = (tree.get(name, []).integers() for name in ("categories_nodes", "categories"))
    starts, sizes = (
        tree.get(f"categories_{name}", []).integers(len(nodes)) for name in ("segments", "sizes")
    )
    fits = ((sizes > 0) & (sizes <= len(codes))).all() and sizes.sum() == len(codes)
    if not fits or (starts != np.cumsum(sizes) - sizes).any():
        raise tree.fault("has categories_segments and categories_sizes that miss its categories")
    if (codes < 0).any():
        raise tree["categories"].fault("has a negative code")
    return dict(zip(nodes.tolist(), np.split(codes, starts[1:]), strict=False))

"""Reading all of a LightGBM file's trees at once."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from hedgerow.interfaces import INDEX, LEAF, WORD, Flags, Floats, HostArray, Sums, Trees
from hedgerow.toolkit.models import NEAR_ZERO

from .document import Document, refuse_trees

# The bits of a split's decision_type. With neither of the last two, NaN counts as zero.
_CATEGORICAL: Final = 1
_DEFAULT_LEFT: Final = 2
_ZERO_IS_MISSING: Final = 4
_NAN_IS_MISSING: Final = 8

_MOST_FLOAT32: Final = float(np.finfo(np.float32).max)

#: A limit on the categories that all splits send left, since a byte of a file can list three.
_MOST_CODES: Final = 2**26


@dataclass(frozen=True)
class ReadTrees:
    """The trees as far as they can be read without the features' categories."""

    trees: Trees  #: without bitsets, and with leaves in float64
    is_categorical: Flags  #: (nodes,)
    zero_is_missing: Flags  #: (nodes,)
    #: Each of LightGBM's codes that a categorical split sends left, and the node of that split.
    codes: Sums
    code_nodes: Sums

    @property
    def is_numeric(self) -> Flags:
        """Which nodes are splits on a threshold."""
        return np.asarray((self.trees.feature != LEAF) & ~self.is_categorical)


def read_trees(document: Document, n_features: int) -> ReadTrees:
    """Convert the trees. Each split's children are numbered in the order of LightGBM's splits."""
    if any(tree.get(b"is_linear", b"0") != b"0" for tree in document.trees):
        raise NotImplementedError("linear models in its leaves (linear_tree)")
    n_leaves = document.numbers("num_leaves", np.int32).astype(np.int64)
    refuse_trees(n_leaves < 1, np.arange(len(n_leaves)), "has no leaves")
    values, n_splits = document.numbers("leaf_value", float, n_leaves), n_leaves - 1
    split_trees, leaf_trees = _owners(n_splits), _owners(n_leaves)
    refuse_trees(~(np.abs(values) < _MOST_FLOAT32), leaf_trees, "has a leaf that is out of range")
    splits, leaves = _nodes(document, n_leaves)

    def by_node(at_splits: HostArray, at_leaves: HostArray | int = 0) -> HostArray:
        spread = np.empty(len(splits) + len(leaves), at_splits.dtype)
        spread[splits], spread[leaves] = at_splits, at_leaves
        return spread

    features = document.numbers("split_feature", INDEX, n_splits)
    absent = (features < 0) | (features >= n_features)
    refuse_trees(absent, split_trees, "splits on a feature that does not exist")
    kinds = document.numbers("decision_type", np.uint8, n_splits)
    refuse_trees(kinds >= _ZERO_IS_MISSING | _NAN_IS_MISSING, split_trees, "has an unknown split")
    thresholds = document.numbers("threshold", float, n_splits)
    gains = document.numbers("split_gain", float, n_splits)
    refuse_trees(np.isnan(thresholds) | np.isnan(gains), split_trees, "has a split with NaN in it")

    is_categorical = kinds & _CATEGORICAL > 0
    sets, codes = _category_sets(document, split_trees[is_categorical], thresholds[is_categorical])
    thresholds = np.where(is_categorical, 0.0, _around_zero(thresholds))
    has_default = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = np.where(has_default, kinds & _DEFAULT_LEFT > 0, thresholds >= 0)
    trees = Trees(
        n_nodes=(n_leaves + n_splits).astype(INDEX),
        feature=by_node(features, LEAF),
        left=by_node((2 * _places(n_splits) + 1).astype(INDEX)),
        threshold=by_node(thresholds),
        missing_left=by_node(missing_left & ~is_categorical),
        n_words=np.zeros(len(splits) + len(leaves), INDEX),
        gain=by_node(gains.clip(0, _MOST_FLOAT32)),
        cover=by_node(*_counts(document, n_leaves)),
        bitsets=np.zeros(0, WORD),
        values=values[np.argsort(leaves), None],
    )
    return ReadTrees(
        trees,
        is_categorical=by_node(is_categorical),
        zero_is_missing=by_node((kinds & _ZERO_IS_MISSING > 0) & ~is_categorical),
        codes=codes,
        code_nodes=splits[is_categorical][sets],
    )


def _owners(counts: Sums) -> Sums:
    """Return for each entry the number of its list, where the lists have these lengths."""
    return np.arange(len(counts)).repeat(counts)


def _starts(counts: Sums) -> Sums:
    """Return where each list starts, if lists of these lengths lie end to end."""
    return np.cumsum(counts) - counts


def _places(counts: Sums) -> Sums:
    """Return for each entry its position in its list, where the lists have these lengths."""
    return np.arange(counts.sum()) - _starts(counts).repeat(counts)


def _nodes(document: Document, n_leaves: Sums) -> tuple[Sums, Sums]:
    """Return the number among all nodes of each of LightGBM's splits, and of each of its leaves.

    LightGBM numbers a tree's splits as it makes them, and its leaves apart: a negative child `c`
    is the leaf `~c`. Here the children of split `i` are the nodes `2i + 1` and `2i + 2`.
    """
    n_splits, n_children = n_leaves - 1, 2 * n_leaves - 2
    sides = [document.numbers(f"{side}_child", np.int32, n_splits) for side in ("left", "right")]
    children, trees, places = np.stack(sides, 1).ravel(), _owners(n_children), _places(n_children)
    is_leaf = children < 0
    exists = np.where(is_leaf, ~children < n_leaves[trees], children < n_splits[trees])
    refuse_trees(~exists, trees, "has a child that does not exist")
    refuse_trees(~is_leaf & (children <= places // 2), trees, "has a child before its parent")

    roots = _starts(n_children + 1)
    # Each node starts as its tree's root, which only the true root may stay.
    splits, leaves, nodes = (
        roots.repeat(n_splits),
        roots.repeat(n_leaves),
        roots[trees] + places + 1,
    )
    splits[(_starts(n_splits)[trees] + children)[~is_leaf]] = nodes[~is_leaf]
    leaves[(_starts(n_leaves)[trees] + ~children)[is_leaf]] = nodes[is_leaf]
    at_root = np.bincount(np.concatenate((splits, leaves)))[roots]
    refuse_trees(at_root > 1, np.arange(len(roots)), "has a node with several parents")
    return splits, leaves


def _around_zero(thresholds: Floats) -> Floats:
    """Return thresholds that send all numbers which LightGBM takes for zero the way of zero."""
    outside = np.where(thresholds < 0, np.nextafter(-NEAR_ZERO, -np.inf), NEAR_ZERO)
    return np.where(np.abs(thresholds) <= NEAR_ZERO, outside, thresholds)


def _counts(document: Document, n_leaves: Sums) -> tuple[Floats, Floats]:
    """Return the rows at each split and at each leaf. LightGBM's SHAP values go by these."""
    # Older releases leave out the count of a tree that is one leaf.
    is_counted = np.array([bool(tree.get(b"leaf_count")) for tree in document.trees])
    is_counted |= n_leaves > 1
    at_leaves = np.zeros(n_leaves.sum())
    counted = document.numbers("leaf_count", np.uint32, n_leaves * is_counted)
    at_leaves[is_counted.repeat(n_leaves)] = counted
    return document.numbers("internal_count", np.uint32, n_leaves - 1).astype(float), at_leaves


def _category_sets(document: Document, trees: Sums, numbers: Floats) -> tuple[Sums, Sums]:
    """Return each code that goes left, after the position of its split among the categorical ones.

    `trees` has each such split's tree, and `numbers` its threshold, which numbers its set there.
    """
    declared = document.numbers("num_cat", np.int32)
    n_sets = np.bincount(trees, minlength=len(declared))
    refuse_trees(declared != n_sets, np.arange(len(declared)), "has the wrong num_cat")
    refuse_trees(numbers != _places(n_sets), trees, "has a split on a set that is not its own")

    n_bounds = n_sets + (n_sets > 0)
    bounds = document.numbers("cat_boundaries", np.uint32, n_bounds).astype(np.int64)
    is_first = _places(n_bounds) == 0
    steps = np.where(is_first, bounds, np.diff(bounds, prepend=0))
    are_wrong = np.where(is_first, steps != 0, steps < 0)
    refuse_trees(are_wrong, _owners(n_bounds), "has cat_boundaries that do not rise from 0")
    n_words = steps[~is_first]
    by_tree = np.bincount(trees, n_words, len(declared)).astype(np.int64)
    words = document.numbers("cat_threshold", np.uint32, by_tree)
    if np.bitwise_count(words).sum() > _MOST_CODES:
        raise NotImplementedError(f"splits that list over {_MOST_CODES:,} categories in all")

    filled = np.flatnonzero(words)
    bits = np.unpackbits(words[filled].astype("<u4").view(np.uint8), bitorder="little")
    word, bit = np.divmod(np.flatnonzero(bits), 32)
    sets = np.cumsum(n_words).searchsorted(filled, side="right")
    return sets[word], (32 * (filled - _starts(n_words)[sets]))[word] + bit

"""The features of a LightGBM model, and its splits on categories in our coding."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import INDEX, LEAF, WORD, DataError, HostArray, Sums, Trees
from hedgerow.toolkit import listed
from hedgerow.toolkit.models import (
    MAX_CATEGORIES,
    Schema,
    declared_categories,
    repeated,
    with_underscores,
)

from ..limits import check_bitsets, check_features
from .document import Document
from .frame_columns import Evidence, inferred_columns, read_levels, shown_columns
from .trees import ReadTrees, read_trees

#: Features without named categories list every code up to their last, if there are at most so many
#: in all. Larger codes, such as identifiers, are matched by value.
_MOST_LISTED_CODES: Final = 2**16

#: Splits of an ordered category become sets about this many cells at a time.
_BLOCK_CELLS: Final = 2**22


def read_features(document: Document, like: Any) -> tuple[Schema, Trees]:
    """Return the model's schema, and its trees with their bitsets and leaves in float64."""
    check_features(count := document.count("max_feature_idx") + 1)
    names = document.words("feature_names", count)
    if (twice := repeated(names)) is not None:
        raise ValueError(f"feature_names has {twice!r:.60} twice")
    read = read_trees(document, count)
    lists, evidence = read_levels(document), Evidence.of(document, read, count)
    if like is None:
        levels, presumed = inferred_columns(lists, evidence, names)
    else:
        names, declared = _names_in(like, names), declared_categories(like)
        categories = [at for at, name in enumerate(names) if name in declared]
        levels, presumed = shown_columns(lists, evidence, names, categories), []

    # These are the names that LightGBM gives to the columns of an array.
    are_numbered = all(name == f"Column_{at}" for at, name in enumerate(names))
    schema = _schema(None if are_numbered else names, count, levels, read)
    marked = {at: replace(schema.columns[at], is_presumed=True) for at in presumed}
    on_numbers = read.is_numeric & (schema.n_categories[read.trees.feature] == 0)
    schema = replace(schema.changed(marked), zero_is_missing=_is_zero_missing(read, on_numbers))
    return schema, _with_bitsets(read, schema, levels)


def _names_in(like: Any, names: list[str]) -> list[str]:
    """Return a frame's name for each feature. LightGBM itself takes a frame's columns in order."""
    headers = list(map(str, like.columns))
    spelt = {with_underscores(header): header for header in headers}
    if spelt.keys() >= set(names):
        return [spelt[name] for name in names]
    if len(spelt) != len(names) or not spelt.keys().isdisjoint(names):
        absent = [name for name in names if name not in spelt]
        raise DataError(f"like lacks columns that the model has: {listed(absent)}.")
    return headers


def _schema(
    names: Sequence[str] | None, count: int, levels: dict[int, list[Any]], read: ReadTrees
) -> Schema:
    """Return the columns, with the named categories of `levels` and any codes of the splits."""
    features = read.trees.feature
    unnamed = np.setdiff1d(features[read.is_categorical], list(levels))
    if (mixed := np.intersect1d(unnamed, features[read.is_numeric])).size:
        raise NotImplementedError(f"a numeric split on the categorical feature {mixed[0]}")
    if np.isin(features, [at for at in levels if not levels[at]]).any():
        raise ValueError("it splits on a column that has no categories")
    by_feature = _grouped(features[read.code_nodes], read.codes)
    codes = {at: np.unique(by_feature.get(at, [0])).tolist() for at in unnamed.tolist()}
    if max(map(len, codes.values()), default=0) > MAX_CATEGORIES:
        raise NotImplementedError(f"a column of more than {MAX_CATEGORIES:,} categories")
    # One more code stands for all that are out of range.
    sizes = {at: own[-1] + 2 for at, own in codes.items()}
    lists_codes = sum(sizes.values()) <= _MOST_LISTED_CODES

    kinds: list[Any] = ["number"] * count
    for at, own in levels.items():
        kinds[at] = "empty" if not own else "text" if isinstance(own[0], str) else "number"
    if lists_codes:
        codes = {at: list(range(size)) for at, size in sizes.items()}
    schema = Schema.build(names, kinds, {**levels, **codes})
    as_codes = partial(replace, takes_codes=lists_codes, truncates_codes=True)
    return schema.changed({at: as_codes(schema.columns[at]) for at in codes})


def _is_zero_missing(read: ReadTrees, on_numbers: HostArray) -> bool:
    """Return whether zeros must become missing values to go where LightGBM sends them."""
    trees = read.trees
    part_them = read.zero_is_missing[on_numbers & ((trees.threshold >= 0) != trees.missing_left)]
    if part_them.any() and not part_them.all():
        raise NotImplementedError("trees that were trained with and without zero_as_missing")
    return bool(part_them.any())


def _grouped(keys: HostArray, values: Sums) -> dict[int, Sums]:
    """Return the values of each key."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], starts[1:]), strict=False))


def _with_bitsets(read: ReadTrees, schema: Schema, levels: dict[int, list[Any]]) -> Trees:
    """Return the trees with a set of our codes at each split on a column that has categories."""
    trees = read.trees
    sizes = np.where(trees.feature == LEAF, 0, schema.n_categories[trees.feature])
    check_bitsets(int(sizes.sum()))
    n_words = (sizes + 63) // 64
    starts, bitsets = np.cumsum(n_words) - n_words, np.zeros(n_words.sum(), WORD)
    # LightGBM numbers categories in the frame's order, and we in sorted order.
    ours = {
        at: np.array([schema.columns[at].positions[level] for level in own], np.int64)
        for at, own in levels.items()
    }

    for at, own in _grouped(trees.feature[read.code_nodes], np.arange(len(read.codes))).items():
        codes, categories = read.codes[own], schema.columns[at].categories
        codes = ours[at][codes] if at in ours else np.searchsorted(categories, codes)
        bits = WORD(1) << (codes % 64).astype(WORD)
        np.bitwise_or.at(bitsets, starts[read.code_nodes[own]] + codes // 64, bits)

    ordered = np.flatnonzero(read.is_numeric & (sizes > 0))
    for at, nodes in _grouped(trees.feature[ordered], ordered).items():
        theirs = np.full(64 * n_words[nodes[0]], np.nan)
        theirs[ours[at]] = np.arange(len(ours[at]))
        for some in np.array_split(nodes, len(nodes) * len(theirs) // _BLOCK_CELLS + 1):
            left = theirs <= trees.threshold[some, None]
            as_missing = read.zero_is_missing[some]
            left[as_missing, ours[at][0]] = trees.missing_left[some[as_missing]]
            words = Trees.bitset_of(left.ravel()).reshape(len(some), len(theirs) // 64)
            bitsets[starts[some, None] + np.arange(words.shape[1])] = words

    threshold = np.where(sizes > 0, 0.0, trees.threshold)
    return replace(trees, threshold=threshold, n_words=n_words.astype(INDEX), bitsets=bitsets)

"""The features of an XGBoost model, and its categorical splits in our coding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.interfaces import INDEX, LEAF, Sums, Trees
from hedgerow.toolkit.models import MAX_CATEGORIES, Feature, Schema

from ..limits import check_bitsets, check_features
from .categories import read_vocabularies
from .document import Field
from .trees import ReadTree


def read_features(learner: Field, booster: Field, read: Sequence[ReadTree]) -> tuple[Schema, Trees]:
    """Return the model's schema, and its trees concatenated with their category bitsets."""
    count = learner["learner_model_param"]["num_feature"].count_in_text()
    check_features(count)
    trees = Trees.concatenate([one.tree for one in read])
    if count == 0 or trees.feature.max() >= count:
        raise ValueError(f"a split is on feature {trees.feature.max()}, and num_feature is {count}")
    sent_right = {
        int(first + node): codes
        for first, one in zip(trees.node_offsets, read, strict=False)
        for node, codes in one.sent_right.items()
    }
    names, types = (_texts(learner, key, count) for key in ("feature_names", "feature_types"))
    if len(set(names)) < len(names):
        raise learner["feature_names"].fault("has a name twice")

    vocabularies = read_vocabularies(booster, count)
    n_codes = {index: 0 for index, kind in enumerate(types) if kind == "c"}
    for node, codes in sent_right.items():
        index = int(trees.feature[node])
        n_codes[index] = max(n_codes.get(index, 0), int(codes.max(initial=-1)) + 1)
    sizes = _sizes(vocabularies, n_codes)
    _check_splits(trees, list(sent_right), sizes, count)

    columns = [Feature(name, "number") for name in names] or [Feature(None, "number")] * count
    for index, size in sizes.items():
        levels = tuple(sorted(vocabularies.get(index, range(size))))
        columns[index] = Feature(
            columns[index].name,
            "text" if isinstance(levels[0], str) else "number",
            levels,
            takes_codes=index not in vocabularies,
        )
    for index in np.unique(trees.feature[trees.feature != LEAF]).tolist():
        columns[index] = replace(columns[index], absent_is_missing=True)
    return Schema(tuple(columns)), _with_bitsets(trees, sent_right, vocabularies, sizes)


def _texts(learner: Field, key: str, count: int) -> list[str]:
    texts = [item.text() for item in learner.get(key, []).items()]
    if len(texts) not in (0, count):
        raise learner[key].fault(f"has {len(texts):,} entries for {count:,} features")
    return texts


def _sizes(vocabularies: dict[int, list[Any]], n_codes: dict[int, int]) -> dict[int, int]:
    """Return each feature's number of categories, with one for other codes if they lack names."""
    for index, names in vocabularies.items():
        if n_codes.get(index, 0) > len(names):
            raise ValueError(
                f"a split on feature {index} has the code {n_codes[index] - 1:,}, and the feature "
                f"has {len(names):,} categories"
            )
    unnamed = {index: count + 1 for index, count in n_codes.items() if index not in vocabularies}
    sizes = unnamed | {index: len(names) for index, names in vocabularies.items()}
    if max([sum(unnamed.values()), *sizes.values()]) > MAX_CATEGORIES:
        raise NotImplementedError(f"more than {MAX_CATEGORIES:,} categories or category codes")
    return sizes


def _check_splits(trees: Trees, categorical: list[int], sizes: dict[int, int], count: int) -> None:
    n_categories = np.zeros(count, np.int64)
    n_categories[list(sizes)] = list(sizes.values())
    numeric = np.delete(trees.feature, categorical)
    if (mixed := numeric[(numeric != LEAF) & (n_categories[numeric] > 0)]).size:
        raise NotImplementedError(f"a numeric split on the categorical feature {mixed[0]}")
    check_bitsets(n_categories[trees.feature[categorical]].sum())


def _with_bitsets(
    trees: Trees,
    sent_right: dict[int, Sums],
    vocabularies: dict[int, list[Any]],
    sizes: dict[int, int],
) -> Trees:
    # XGBoost numbers categories in the data frame's order, and we in sorted order.
    positions = {
        index: np.argsort(sorted(range(len(names)), key=names.__getitem__))
        for index, names in vocabularies.items()
    }
    n_words, bitsets = np.zeros(len(trees.feature), INDEX), [trees.bitsets]
    for node, codes in sent_right.items():
        index = int(trees.feature[node])
        left = np.ones(sizes[index], bool)
        left[positions[index][codes] if index in positions else codes] = False
        bitsets.append(Trees.bitset_of(left))
        n_words[node] = len(bitsets[-1])
    return replace(trees, n_words=n_words, bitsets=np.concatenate(bitsets))

"""The category names that XGBoost stores since 3.1, by which it re-codes a data frame."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import PortableModel, Sums

from ..common import feature_label
from .document import Field

#: XGBoost's number for an array of int64, the type that pandas gives whole numbers.
_INT64: Final = 15

#: Whole numbers are their own codes if that leaves at most this many codes unused.
_MOST_UNUSED_CODES: Final = 4096


class Vocabulary(NamedTuple):
    names: Sequence[Any]  #: by XGBoost's code: all text or all whole numbers
    codes: Sums  #: XGBoost's code for each of our categories


def vocabulary_of(model: PortableModel, index: int) -> Vocabulary:
    feature = model.features[index]
    levels, positions = feature.categories, np.arange(len(feature.categories))
    if not levels or feature.takes_codes:
        return Vocabulary((), positions)
    if feature.kind == "text":
        return Vocabulary(levels, positions)
    whole = all(type(level) is int and -(2**63) <= level < 2**63 for level in levels)
    if whole and levels[0] >= 0 and levels[-1] < len(levels) + _MOST_UNUSED_CODES:
        # XGBoost takes plain numbers for codes, so this suits an array as well as a frame.
        return Vocabulary(range(levels[-1] + 1), np.array(levels))
    names = levels if whole else tuple(map(str, levels))
    warnings.warn(
        f"XGBoost must get {feature_label(model, index)} as a data frame's category column, of "
        f"{'int64' if whole else 'text'} such as {names[0]!r}. It would misread plain numbers.",
        stacklevel=2,
    )
    return Vocabulary(names, positions)


def write_vocabularies(vocabularies: Sequence[Vocabulary]) -> dict[str, Any]:
    sizes = [len(vocabulary.names) for vocabulary in vocabularies]
    if not any(sizes):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    columns: list[dict[str, Any]] = []
    ranking: list[int] = []
    for names, _ in vocabularies:
        keys: Sequence[Any] = names
        if names and isinstance(names[0], int):
            columns.append({"type": _INT64, "values": list(names)})
        else:
            # XGBoost holds text, and sorts it, as signed bytes.
            texts = (name.encode(errors="surrogatepass") for name in names)
            keys = [np.frombuffer(text, np.int8).tolist() for text in texts]
            offsets = np.cumsum([0, *map(len, keys)]).tolist() if keys else []
            columns.append({"offsets": offsets, "values": [byte for key in keys for byte in key]})
        ranking += sorted(range(len(keys)), key=keys.__getitem__)
    segments = np.cumsum([0, *sizes]).tolist()
    return {"enc": columns, "feature_segments": segments, "sorted_idx": ranking}


def read_vocabularies(booster: Field, n_features: int) -> dict[int, list[Any]]:
    """For each feature that has them, the names by code."""
    columns = booster["cats"]["enc"].items() if "cats" in booster else []
    if columns and len(columns) != n_features:
        raise ValueError(f"it has categories for {len(columns)} of {n_features} features")
    return {index: names for index, column in enumerate(columns) if (names := _names(column))}


def _names(column: Field) -> list[Any]:
    values = column["values"].integers()
    names: list[Any] = values.tolist()
    if "offsets" in column:
        text, offsets = values.astype(np.uint8).tobytes(), column["offsets"].integers().tolist()
        if offsets != sorted(offsets) or (offsets[:1] + offsets[-1:] or [0, 0]) != [0, len(text)]:
            raise column["offsets"].fault("do not divide its text")
        try:
            names = [text[start:stop].decode() for start, stop in pairwise(offsets)]
        except UnicodeDecodeError:
            raise column.fault("has a category that is not UTF-8") from None
    if len(set(names)) < len(names):
        raise column.fault("has a category twice")
    return names

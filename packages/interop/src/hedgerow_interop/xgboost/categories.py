"""The category names that XGBoost stores since 3.1, by which it re-codes a data frame."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import ExportError, Flags, HostArray, PortableModel, Sums

from ..common import feature_label
from .document import Field

#: XGBoost's numbers for arrays of each type. It takes a frame only if the type is the same.
_ARRAY_TYPES: Final = {
    np.dtype(name): number
    for number, name in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9)
}

#: Whole numbers are their own codes if that leaves at most this many codes unused.
_MOST_UNUSED_CODES: Final = 4096

_NO_NAMES: Final = np.zeros(0, object)


class Vocabulary(NamedTuple):
    """A feature's categories as XGBoost names and numbers them."""

    names: HostArray  #: by XGBoost's code: whole numbers, or text as objects
    codes: Sums  #: XGBoost's code for each of our categories
    #: (2, names): XGBoost's codes of other spellings, such as OSLO, and ours of what they spell.
    spellings: Sums = np.zeros((2, 0), np.int64)

    def codes_of(self, chosen: Flags) -> list[int]:
        """Return XGBoost's codes for some of our categories, in all their spellings."""
        theirs, ours = self.spellings
        return [*self.codes[chosen].tolist(), *theirs[chosen[ours]].tolist()]


def vocabulary_of(model: PortableModel, index: int) -> Vocabulary:
    """Return the names and codes under which XGBoost should know a feature's categories."""
    feature = model.features[index]
    levels, positions = feature.categories, np.arange(len(feature.categories))
    declared = model.declared_categories.get(index, _NO_NAMES)
    if feature.kind == "empty" and declared.dtype in _ARRAY_TYPES:
        return Vocabulary(declared, positions)
    if feature.kind in ("text", "empty"):
        unseen = sorted({name for name in declared if isinstance(name, str)}.difference(levels))
        ours = np.array(list(map(feature.position_of_text, unseen)))
        known = np.flatnonzero(~np.isnan(ours))
        spellings = np.array([len(levels) + known, ours[known]], np.int64)
        return Vocabulary(np.array([*levels, *unseen], object), positions, spellings)
    if not levels or feature.takes_codes:
        return Vocabulary(_NO_NAMES, positions)
    if not _fit_in(levels, np.dtype(np.int64)):
        texts = list(map(str, levels))
        given = {name for name in declared if isinstance(name, str)}
        if not given.issuperset(texts):
            _refuse_plain_numbers(model, index, f"text that has every level, such as {texts[0]!r}")
        return Vocabulary(np.array([*texts, *sorted(given.difference(texts))], object), positions)

    is_declared = declared.dtype in _ARRAY_TYPES and _fit_in(levels, declared.dtype)
    seen = np.array(levels, declared.dtype if is_declared else np.int64)
    names = np.union1d(seen, declared) if is_declared else seen
    if names[0] >= 0 and int(names[-1]) < len(names) + _MOST_UNUSED_CODES:
        # XGBoost takes plain numbers for codes, so this suits an array as well as a frame.
        names = np.arange(int(names[-1]) + 1).astype(names.dtype)
    elif not is_declared:
        _refuse_plain_numbers(model, index, "integers")
    return Vocabulary(names, np.searchsorted(names, seen))


def _fit_in(levels: Sequence[Any], dtype: np.dtype[Any]) -> bool:
    limits = np.iinfo(dtype)
    return set(map(type, levels)) == {int} and limits.min <= levels[0] <= levels[-1] <= limits.max


def _refuse_plain_numbers(model: PortableModel, index: int, wanted: str) -> None:
    """Raise if a tree splits on this feature, whose values XGBoost would take for its own codes."""
    if index in model.trees.feature:
        raise ExportError(
            f"XGBoost would misread the plain numbers of {feature_label(model, index)} as codes of "
            f"categories. Serve it as a data frame's category column, of {wanted}, and pass such a "
            "frame as like. Or export as onnx."
        )


def write_vocabularies(vocabularies: Sequence[Vocabulary]) -> dict[str, Any]:
    """Return the file's "cats" entry, which holds the category names of all features."""
    sizes = [len(vocabulary.names) for vocabulary in vocabularies]
    if not any(sizes):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    columns: list[dict[str, Any]] = []
    ranking: list[int] = []
    for names, *_ in vocabularies:
        keys = names.tolist()
        if names.dtype in _ARRAY_TYPES:
            columns.append({"type": _ARRAY_TYPES[names.dtype], "values": keys})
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
    """Return the category names in order of their codes, for each feature that has names."""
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
            raise column.fault(
                "has a category that is not UTF-8, as XGBoost 3.1 may save one that is not ASCII"
            ) from None
    if len(set(names)) < len(names):
        raise column.fault("has a category twice")
    return names

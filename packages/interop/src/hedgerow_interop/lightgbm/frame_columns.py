"""Finding the columns of a pandas frame that LightGBM took as categories.

A file lists the levels of those columns in their order, but not which columns they are. They need
not be the features that it splits as sets: an ordered category is split as a number, and a column
of integers may have been named in `categorical_feature`. So the lists are matched with what the
file says of each feature's values, unless the caller has a frame that shows them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import LEAF, DataError, Flags, Floats, HostArray, ModelFileError
from hedgerow.toolkit import listed
from hedgerow.toolkit.models import MAX_CATEGORIES

from .document import Document
from .trees import ReadTrees

#: The most pairs of a list and a feature that are compared.
_MOST_PAIRS: Final = 2**24

_REMEDY: Final = "Pass like=X, where X is a pandas frame with the columns and types of training."


def read_levels(document: Document) -> list[list[Any]]:
    """Return the levels of each category column, in the order of their codes."""
    lists = [] if document.pandas_categorical is None else document.pandas_categorical
    if not (isinstance(lists, list) and all(isinstance(levels, list) for levels in lists)):
        raise ValueError("its pandas_categorical is not a list of lists")
    for levels in lists:
        if len(levels) > MAX_CATEGORIES:
            raise NotImplementedError(f"a column of more than {MAX_CATEGORIES:,} categories")
        if not (set(map(type, levels)) <= {str} or all(map(_is_number, levels))):
            raise NotImplementedError(
                f"the categories {listed(levels):.200}, neither all text nor all numbers"
            )
        if len(set(levels)) < len(levels):
            raise ValueError("its pandas_categorical has a category twice")
    return lists


def _is_number(level: Any) -> bool:
    return (
        level == level
        if isinstance(level, float)
        else isinstance(level, int) and abs(level) < 2**64
    )


@dataclass(frozen=True)
class Evidence:
    """What a file says of each feature's values in training. Each field has shape (features,)."""

    is_categorical: Flags
    is_split: Flags
    least: Floats  #: NaN if the feature was constant, or too rare to be used
    most: Floats  #: infinite if the values cannot be codes, and -1 if none is known

    @classmethod
    def of(cls, document: Document, read: ReadTrees, n_features: int) -> Self:
        """Gather it from the header's `feature_infos`, the parameters and the splits."""
        infos, trees = document.words("feature_infos", n_features), read.trees
        is_categorical = np.array([not info.startswith(("[", "none")) for info in infos])
        named = re.findall(
            r"(?<![^,])[0-9]{1,9}(?![^,])", document.setting("categorical_feature") or ""
        )
        is_categorical |= np.isin(np.arange(n_features), list(map(int, named)))
        is_categorical[trees.feature[read.is_categorical]] = True
        least, most = np.array(list(map(_range_of, infos))).T
        np.maximum.at(most, trees.feature[read.code_nodes], read.codes)
        # A threshold between two codes is a multiple of a half.
        doubled = 2 * trees.threshold.clip(0, MAX_CATEGORIES)
        most[trees.feature[read.is_numeric & (np.abs(doubled - doubled.round()) > 1e-6)]] = np.inf
        is_split = np.bincount(trees.feature[trees.feature != LEAF], minlength=n_features) > 0
        return cls(is_categorical, is_split, least, most)

    def may_have(self, n_levels: int) -> Flags:
        """Return which features can have been a category with so many levels."""
        return np.asarray(self.most < n_levels)

    def ordinary_costs(self, n_levels: int) -> Floats:
        """Return 0 for a feature that is split as sets, 1 for one that spans just these codes.

        By default LightGBM takes an unordered category for the first kind, and an ordered one for
        the second. All other features cost infinity.
        """
        spans_codes = (self.least == 0) & (self.most == n_levels - 1)
        costs = np.where(self.is_categorical, 0.0, np.where(spans_codes, 1.0, np.inf))
        return np.where(self.may_have(n_levels), costs, np.inf)


def _range_of(info: str) -> tuple[float, float]:
    """Read "none", a range such as "[0:2.5]", or codes such as "-1:3:0", with -1 for the rare."""
    if info == "none":
        return np.nan, -1
    try:
        values = list(map(float, info.strip("[]").split(":")))
    except ValueError:
        raise ValueError(f"feature_infos has the entry {info!r:.40}") from None
    are_codes = all(map(float.is_integer, values)) and not (info[0] == "[" and values[0] < 0)
    return min(values), max(values) if are_codes else np.inf


def shown_columns(
    lists: Sequence[list[Any]], evidence: Evidence, names: Sequence[str], columns: list[int]
) -> dict[int, list[Any]]:
    """Return the levels by feature, where a user's frame has these category columns."""
    if lists and len(columns) != len(lists):
        raise DataError(
            f"The model was trained on {len(lists)} category column(s), and like has "
            f"{len(columns)}. {_REMEDY}"
        )
    for at, levels in zip(columns, lists, strict=False):
        if evidence.most[at] >= len(levels):
            raise DataError(
                f"The column {names[at]!r} is a category in like, but was none in training. "
                f"{_REMEDY}"
            )
    return dict(zip(columns, lists, strict=False))


def inferred_columns(
    lists: Sequence[list[Any]], evidence: Evidence, names: Sequence[str]
) -> tuple[dict[int, list[Any]], list[int]]:
    """Return the levels by feature, and the features whose types later columns must bear out.

    If several readings fit the file, only that of an ordinary frame is presumed. Otherwise this
    raises, unless no tree splits on the features in doubt. Those then get no levels.
    """
    if not lists:
        return {}, []
    if len(lists) > len(names):
        raise ValueError(f"it has categories for {len(lists):,} of {len(names):,} features")
    if len(lists) * len(names) > _MOST_PAIRS:
        raise ModelFileError(f"The model has too many columns to find its categories. {_REMEDY}")
    fits = np.array([evidence.may_have(len(levels)) for levels in lists])
    possible = _on_cheapest_matchings(np.where(fits, np.float32(0), np.float32(np.inf)))
    if not possible.any():
        raise ValueError("its pandas_categorical does not fit its features")
    is_sure = possible.sum(axis=1) == 1
    in_doubt = possible[~is_sure].any(axis=0)
    doubted = np.flatnonzero(in_doubt).tolist()
    if not (in_doubt & evidence.is_split).any():
        sure = {int(possible[at].argmax()): lists[at] for at in np.flatnonzero(is_sure).tolist()}
        return {at: [] for at in doubted} | sure, []

    costs = np.array([evidence.ordinary_costs(len(levels)) for levels in lists], np.float32)
    ordinary = _on_cheapest_matchings(costs)
    if ordinary.sum() != len(lists) or (evidence.is_categorical & ~ordinary.any(axis=0)).any():
        raise ModelFileError(
            "LightGBM's file does not say which columns were pandas categories, and it could be "
            f"any of {listed(list(compress(names, in_doubt)))}. {_REMEDY}"
        )
    found = dict(zip(ordinary.argmax(axis=1).tolist(), lists, strict=True))
    # Levels that are their own codes mean the same whether or not the column was a category.
    are_codes = {at for at, levels in found.items() if levels == list(range(len(levels)))}
    return found, [at for at in doubted if at not in are_codes]


def _on_cheapest_matchings(costs: HostArray) -> Flags:
    """Return which (list, feature) pairs are in a cheapest matching that keeps both orders."""
    totals = _cheapest_before(costs) + costs + _cheapest_before(costs[::-1, ::-1])[::-1, ::-1]
    return np.asarray((totals == totals.min()) & np.isfinite(totals))


def _cheapest_before(costs: HostArray) -> HostArray:
    """Return for each pair the least cost of matching all earlier lists with earlier features."""
    before = np.full_like(costs, np.inf)
    before[0] = 0
    for at in range(1, len(costs)):
        before[at, 1:] = np.minimum.accumulate(before[at - 1] + costs[at - 1])[:-1]
    return before

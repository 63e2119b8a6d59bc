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
from hedgerow.toolkit import listed, warn_user
from hedgerow.toolkit.models import MAX_CATEGORIES

from .document import Document
from .trees import ReadTrees

#: The most pairs of a list and a feature that are compared.
_MOST_PAIRS: Final = 2**24

_REMEDY: Final = "Pass like=X, where X is a pandas frame with the columns and types of training."

# How unusual it is for a feature to be a category column.
_USUAL, _PLAUSIBLE, _ODD = 0.0, 1.0, 3.0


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

    def costs(self, n_levels: int) -> Floats:
        """Return how unusual so many levels are for each feature: infinite if they are too few."""
        is_last = self.most == n_levels - 1
        as_sets = np.where(is_last, _USUAL, _PLAUSIBLE)
        as_numbers = np.where(is_last & (self.least == 0), _PLAUSIBLE, _ODD)
        costs = np.where(self.is_categorical, as_sets, as_numbers)
        return np.where(self.most < n_levels, costs, np.inf)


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
    """Return the likeliest levels by feature, and the other features that could have been theirs.

    Raise if two choices are equally likely, unless no tree splits on the features in doubt. Those
    then get no levels.
    """
    if not lists:
        return {}, []
    if len(lists) > len(names):
        raise ValueError(f"it has categories for {len(lists):,} of {len(names):,} features")
    if len(lists) * len(names) > _MOST_PAIRS:
        raise ModelFileError(f"The model has too many columns to find its categories. {_REMEDY}")
    costs = np.array([evidence.costs(len(levels)) for levels in lists], np.float32)
    fits = _on_cheapest_matchings(costs)
    # Levels that are their own codes give the same predictions wherever they go.
    matter = np.array([levels != list(range(len(levels))) for levels in lists])
    is_sure = fits.sum(axis=1) == 1
    in_doubt = fits[matter & ~is_sure].any(axis=0)
    if (in_doubt & evidence.is_split).any():
        raise ModelFileError(
            "LightGBM's file does not say which columns were pandas categories, and it could be "
            f"any of {listed(list(compress(names, in_doubt)))}. {_REMEDY}"
        )
    found = {int(fits[at].argmax()): lists[at] for at in np.flatnonzero(is_sure).tolist()}

    possible = _on_cheapest_matchings(np.where(np.isinf(costs), costs, 0))
    rivals = possible & ~fits.any(axis=0)
    # By default the features that are split as sets are just the category columns. Text in the
    # wrong column is refused when it comes, but a record's numbers would be misread unseen.
    is_default = list(found) == np.flatnonzero(evidence.is_categorical).tolist()
    are_numbers = matter & np.array([all(map(_is_number, levels[:1])) for levels in lists])
    if not is_default and (risky := rivals[are_numbers].any(axis=0) & evidence.is_split).any():
        warn_user(
            "LightGBM's file does not say which columns were pandas categories. They were most "
            f"likely {listed([names[at] for at in found])}, but could be others, such as "
            f"{listed(list(compress(names, risky)))}. {_REMEDY}"
        )
    unused: dict[int, list[Any]] = {at: [] for at in np.flatnonzero(in_doubt).tolist()}
    return unused | found, np.flatnonzero(rivals.any(axis=0)).tolist()


def _on_cheapest_matchings(costs: HostArray) -> Flags:
    """Return which (list, feature) pairs are in a cheapest matching that keeps both orders."""
    totals = _cheapest_before(costs) + costs + _cheapest_before(costs[::-1, ::-1])[::-1, ::-1]
    if np.isinf(least := totals.min()):
        raise ValueError("its pandas_categorical does not fit its features")
    return np.asarray(totals == least)


def _cheapest_before(costs: HostArray) -> HostArray:
    """Return for each pair the least cost of matching all earlier lists with earlier features."""
    before = np.full_like(costs, np.inf)
    before[0] = 0
    for at in range(1, len(costs)):
        before[at, 1:] = np.minimum.accumulate(before[at - 1] + costs[at - 1])[:-1]
    return before

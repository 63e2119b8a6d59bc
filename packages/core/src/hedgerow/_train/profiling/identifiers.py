"""Finding the columns that only tell the rows apart."""

import re
from typing import Any, Final

import numpy as np

from hedgerow._data import Schema
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Flags, Sums

from .census import Census

#: In a smaller table every row may have a value of its own by chance.
_LEAST_ROWS: Final = 20

#: With fewer categories than this, a column is an identifier only if no two rows share one.
_MANY_LEVELS: Final = 50

_NEARLY_ALL: Final = 0.9

#: Row numbers span at most this many times the rows, since a few rows may have been removed.
_MOST_SPAN: Final = 1.25

_ID_NAME: Final = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr)$|^id[\W_])|[a-z]I[dD]$")


def own_categories(fit: Fit[Any]) -> list[int]:
    """Return the features in which most rows have a category to themselves."""
    rows, levels = fit.train, fit.start.schema.n_categories
    if levels.max(initial=0) < _LEAST_ROWS:
        return []
    if not len(features := np.flatnonzero(_are_most(levels, rows.n_rows))):
        return []
    census = Census(fit.layout, rows, rows.bins(fit.layout, fit.config.max_bin), features)
    n_found = np.array(
        [np.count_nonzero(census.counts_of(at)[:own]) for at, own in enumerate(levels[features])]
    )
    # A subset has its parent's categories too. Among its few rows even ordinary ones seldom recur.
    is_clear = (n_found == levels[features]) | (n_found > _NEARLY_ALL * rows.n_rows)
    return list(features[_are_most(n_found, rows.n_rows) & is_clear].tolist())


def _are_most(levels: Sums, n_rows: int) -> Flags:
    are_all = levels >= max(n_rows, _LEAST_ROWS)
    return are_all | ((levels >= _MANY_LEVELS) & (3 * levels > 2 * n_rows))


def own_numbers(census: Census, schema: Schema, max_bin: int) -> list[int]:
    """Return the features whose cuts are those of a different whole number for each row.

    The numbers must also be nearly consecutive, or have a name such as `customer_id`.
    """
    layout, n_rows, found = census.bin_layout, census.rows.n_rows, []
    if min(n_rows, max_bin) < _LEAST_ROWS or len(schema) == 1:
        return []
    # A cut lies halfway between two values. The first of each feature rules out most features.
    firsts = census.edges[layout.offsets[:-1]]
    may_be = (layout.sizes == min(n_rows, max_bin)) & (abs(firsts) < 2.0**52) & ~layout.has_missing
    for at in may_be.nonzero()[0][np.fmod(firsts[may_be], 0.5) == 0].tolist():
        number = int(census.features[at])
        cuts = census.edges[layout.offsets[at] : layout.offsets[at + 1] - 1]
        gaps, feature = np.diff(np.floor(cuts)), schema.features[number]
        is_plain = feature.kind == "number" and not feature.categories
        if not is_plain or number in schema.derived_features or np.fmod(cuts, 0.5).any():
            continue
        per_bin, usual = n_rows / (len(cuts) + 1), np.median(gaps)
        # Numbers that are drawn at random, and so recur, fill their bins less evenly.
        is_even = np.median(abs(gaps - usual)) <= (np.sqrt(per_bin) + 1) / 2
        is_dense = is_even and gaps.mean() < _MOST_SPAN * per_bin
        # Different whole numbers need a bin to be as wide as it has rows.
        if gaps.min() >= int(per_bin) and (is_dense or _ID_NAME.search(feature.name or "")):
            found.append(number)
    return found

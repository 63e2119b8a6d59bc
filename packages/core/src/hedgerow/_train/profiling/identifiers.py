"""Finding the columns that only tell the rows apart."""

import re
from typing import Final

import numpy as np

from hedgerow._data import Schema
from hedgerow._dataset.state import DatasetState

from .sample import Sample

#: In a smaller table every row may have a value of its own by chance.
_LEAST_ROWS: Final = 20

#: With fewer categories than this, a column is an identifier only if no two rows share one.
_MANY_LEVELS: Final = 50

#: Row numbers span at most this many times the rows, since a few rows may have been removed.
_MOST_SPAN: Final = 1.25

_ID_NAME: Final = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr)$|^id[\W_])|[a-z]I[dD]$")


def own_categories(dataset: DatasetState, schema: Schema) -> list[int]:
    """Return the positions of the columns in which most rows have a category to themselves."""
    if schema.n_categories.max(initial=0) < _LEAST_ROWS:
        return []
    levels = schema.n_categories[schema.places[:-1]]
    # A subset has the categories of its parent, so it is the parent's rows that count.
    own_rows = dataset.ranks.allgather_objects(dataset.n_given or 0)
    n_rows = max(own_rows) if dataset.data_split == "column" else sum(own_rows)
    are_most = (levels >= _MANY_LEVELS) & (3 * levels > 2 * n_rows)
    return np.flatnonzero(are_most | (levels == max(n_rows, _LEAST_ROWS))).tolist()


def own_numbers(sample: Sample, schema: Schema, max_bin: int) -> list[int]:
    """Return the features whose cuts are those of a different whole number for each row.

    The numbers must also be nearly consecutive, or have a name such as `customer_id`.
    """
    layout, n_rows, found = sample.bin_layout, sample.rows.n_rows, []
    if min(n_rows, max_bin) < _LEAST_ROWS or len(schema) == 1:
        return []
    # A cut lies halfway between two values. The first of each feature rules out most features.
    firsts = sample.edges[layout.offsets[:-1]]
    may_be = (layout.sizes == min(n_rows, max_bin)) & (abs(firsts) < 2.0**52) & ~layout.has_missing
    for at in may_be.nonzero()[0][np.fmod(firsts[may_be], 0.5) == 0].tolist():
        number = int(sample.features[at])
        cuts = sample.edges[layout.offsets[at] : layout.offsets[at + 1] - 1]
        gaps, feature = np.diff(np.floor(cuts)), schema.features[number]
        is_plain = feature.kind == "number" and not feature.categories
        if not is_plain or number in schema.derived_features or np.fmod(cuts, 0.5).any():
            continue
        # Bins have equal numbers of rows, and so many different whole numbers need this room.
        has_room = gaps.min() >= n_rows // (len(cuts) + 1)
        is_dense = gaps.mean() * (len(cuts) + 1) < _MOST_SPAN * n_rows
        if has_room and (is_dense or _ID_NAME.search(feature.name or "")):
            found.append(number)
    return found

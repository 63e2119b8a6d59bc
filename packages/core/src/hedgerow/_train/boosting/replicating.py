"""Boosting a small table whole on every rank, where the ranks would mostly wait for each other.

The model is the same in any layout, so the choice changes only the time.
"""

from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow._dataset.gathering import whole_rows
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._train.fit import BoostingFit
from hedgerow.interfaces import SingleRank

#: With this many cells, a tree's sums take one thread about as long as its exchanges would.
_MOST_CELLS: Final = 2**23

#: Fewer rounds do not make up for copying the table.
_LEAST_ROUNDS: Final = 32


def replicated(fit: BoostingFit, rows: Rows) -> tuple[BoostingFit, Rows] | None:
    """Return the fit alone, with all ranks' rows and columns, if that pays. All ranks call it."""
    layout, n_features = fit.layout, len(fit.start.schema.features)
    n_outputs = rows.labels.shape[1]
    # Eight outputs are summed in one step, but each has its own gradient and margin.
    cells = rows.n_rows * (n_features * -(-n_outputs // 8) + 4 * n_outputs)
    if layout.ranks.size == 1 or cells > _MOST_CELLS or fit.config.n_estimators < _LEAST_ROUNDS:
        return None
    # A user's loss is promised its own rank's rows, and an earlier model may need the values.
    is_plain = fit.objective.built_in_name and rows.table and not fit.start.n_rounds
    if not all(layout.ranks.allgather_objects(bool(is_plain and layout.backend.xp is np))):
        return None
    alone = Layout.of(layout.backend, SingleRank(), "row", range(n_features))
    return replace(fit, layout=alone), whole_rows(layout, rows, layout.backend)[0]

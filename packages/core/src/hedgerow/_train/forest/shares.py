"""Which rank grows which trees, and on which rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import TREE_PARALLEL, ForestConfig
from hedgerow.interfaces import SingleRank

from .gathering import all_rows


def share_of(layout: Layout, rows: Rows, config: ForestConfig) -> tuple[range, Layout, Rows]:
    """Return the numbers of this rank's trees, and the layout and rows that they grow on."""
    ranks = layout.row_ranks
    n_trees, data_split = config.n_estimators, config.data_split
    if data_split not in TREE_PARALLEL or ranks.size == 1:
        return range(n_trees), layout, rows
    if data_split == "broadcast":
        takes_part, rows = np.ones(ranks.size, bool), all_rows(layout, rows)
    else:
        takes_part = np.concatenate(ranks.allgather(np.array([len(rows.labels) > 0])))
        rows = rows.alone()
    # The first ranks take one more tree each, if the trees do not share out evenly.
    each, spare = divmod(n_trees, int(takes_part.sum()))
    counts = takes_part * (each + (takes_part.cumsum() <= spare))
    trees = [range(*ends) for ends in pairwise([0, *counts.cumsum().tolist()])]
    return trees[ranks.rank], replace(layout, row_ranks=SingleRank()), rows

"""The rows that the pilots see: a bounded sample, of which every rank gets a whole copy."""

from dataclasses import replace
from functools import cache, partial
from typing import Final

import numpy as np
from scipy import sparse

from hedgerow._dataset.gathering import whole_rows, whole_table, whole_values
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import sample_of
from hedgerow._train.boosting.evaluation import replayed_margins
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    Features,
    TreeBackend,
)

#: A larger table gives this many rows, or that share of its own, up to the limit.
_USUAL_ROWS, _SHARE, _MOST_ROWS = 50_000, 1 / 24, 250_000

#: A sample's nonzero features and labels, unless that leaves it under the least rows.
_MOST_CELLS, _LEAST_ROWS = 2**23, 2000

#: The zeros of a wide table are counted on about this many rows.
_PROBED_ROWS: Final = 128


def draw_sample(fit: BoostingFit, backend: TreeBackend) -> tuple[Rows, float]:
    """Return the whole sample on that back end, and its mean number of nonzero features."""
    layout, train, max_bin = fit.layout, fit.train, fit.config.max_bin
    key = tree_keys(fit.config.random_state, 0)[Purpose.PILOTS]
    wanted = min(max(_USUAL_ROWS, train.n_rows * _SHARE), _MOST_ROWS)

    def some(count: float) -> Rows:
        chosen = train if count >= train.n_rows else train.subset(sample_of(train, key, count))
        return chosen.binned(layout, max_bin)

    n_outputs = train.labels.shape[1]
    if wanted * (len(fit.start.schema.features) + n_outputs) > _MOST_CELLS:
        probe = some(_PROBED_ROWS)
        width = _entries(whole_table(layout, probe.table)) / probe.n_rows + n_outputs
        wanted = min(wanted, max(_MOST_CELLS / width, _LEAST_ROWS))
    rows = some(wanted)
    if fit.init_model:  # The pilots go on from it, as the fit will.
        rows = replace(rows, offsets=replayed_margins(layout, fit.start, rows))
    whole, values = whole_rows(layout, rows, backend)
    if train.is_small:
        whole = replace(whole, given_values=cache(partial(whole_values, layout, rows)))
    return whole, _entries(values) / rows.n_rows


def _entries(values: Features) -> int:
    return int(np.count_nonzero(values.data if sparse.issparse(values) else values))

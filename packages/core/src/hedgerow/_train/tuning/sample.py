"""The rows that the pilots see: a bounded sample, of which every rank gets a whole copy."""

from dataclasses import replace
from typing import Final

import numpy as np
from scipy import sparse

from hedgerow._dataset.gathering import joined, whole_table
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import sample_of
from hedgerow._train.boosting.evaluation import replayed_margins
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    Array,
    Features,
    SingleRank,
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

    def gathered(array: Array | None) -> Array:
        if array is None:
            return None
        return backend.to_device(joined(layout.row_ranks, layout.backend.to_host(array), 0))

    n_outputs = train.labels.shape[1]
    if wanted * (len(fit.start.schema.features) + n_outputs) > _MOST_CELLS:
        probe = some(_PROBED_ROWS)
        width = _entries(whole_table(layout, probe.table)) / probe.n_rows + n_outputs
        wanted = min(wanted, max(_MOST_CELLS / width, _LEAST_ROWS))
    rows = some(wanted)
    values, cuts = whole_table(layout, rows.table), rows.bins(layout, max_bin).cuts
    # The pilots go on from `init_model`, as the fit will.
    offsets = replayed_margins(layout, fit.start, rows) if fit.init_model else rows.offsets
    whole = replace(
        rows,
        ops=backend,
        collective=SingleRank(),
        peers=SingleRank(),
        labels=gathered(rows.labels),
        weights=gathered(rows.weights),
        offsets=gathered(offsets),
        first_row=0,
        kept=None,
        table=backend.bin_table([values], values.shape, cuts, 0),
        source=None,
        made={},
        **{name: joined(layout.row_ranks, own, 0) for name, own in rows.ties.items()},
    )
    return whole, _entries(values) / rows.n_rows


def _entries(values: Features) -> int:
    return int(np.count_nonzero(values.data if sparse.issparse(values) else values))

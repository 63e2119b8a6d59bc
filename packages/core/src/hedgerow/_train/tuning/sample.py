"""The rows that the pilots see: a bounded sample, of which every rank gets a whole copy."""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np
from scipy import sparse

from hedgerow._data import Schema
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import sample_of
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel
from hedgerow._train.boosting.evaluation import replayed_margins
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    BinnedTable,
    Collective,
    Features,
    Objective,
    SingleRank,
    Task,
    TreeBackend,
)

#: A larger table gives this many rows, or that share of its own, up to the limit.
_USUAL_ROWS, _SHARE, _MOST_ROWS = 50_000, 1 / 24, 250_000

#: A sample's nonzero features and labels, unless that leaves it under the least rows.
_MOST_CELLS, _LEAST_ROWS = 2**23, 2000

#: The zeros of a wide table are counted on about this many rows.
_PROBED_ROWS: Final = 128


@dataclass(frozen=True)
class Problem:
    """A fit whose settings are still open."""

    job: Job
    layout: Layout
    train: Rows
    objective: Objective
    task: Task
    schema: Schema
    earlier: FittedModel | None  #: `init_model`

    @property
    def n_features(self) -> int:
        return len(self.schema)


def draw_sample(problem: Problem, backend: TreeBackend) -> tuple[Rows, float]:
    """The sample on that back end, and a row's nonzero features, whatever the layout."""
    job, layout, data = problem.job, problem.layout, problem.train
    key, n_rows = tree_keys(job.parameters["random_state"], 0)[Purpose.PILOTS], data.n_rows
    wanted = min(max(_USUAL_ROWS, n_rows * _SHARE), _MOST_ROWS)

    def some(count: float) -> Rows:
        if count >= n_rows:
            return data.binned(layout, job.parameters["max_bin"])
        return data.subset(sample_of(data, key, count)).binned(layout, job.parameters["max_bin"])

    n_outputs = data.labels.shape[1]
    if wanted * (problem.n_features + n_outputs) > _MOST_CELLS:
        probe = some(_PROBED_ROWS)
        width = _entries(_whole_table(layout, probe.table)) / probe.n_rows + n_outputs
        wanted = min(wanted, max(_MOST_CELLS / width, _LEAST_ROWS))
    sample = some(wanted)
    assert sample.table is not None
    values, rows = _whole_table(layout, sample.table), sample
    labels, weights, offsets = (
        None
        if own is None
        else backend.to_device(_joined(layout.row_ranks, rows.ops.to_host(own), 0))
        for own in (rows.labels, rows.weights, _offsets(problem, sample))
    )
    ties = {name: _joined(layout.row_ranks, own, 0) for name, own in rows.ties.items()}
    whole = replace(
        rows,
        ops=backend,
        collective=SingleRank(),
        peers=SingleRank(),
        labels=labels,
        weights=weights,
        offsets=offsets,
        first_row=0,
        kept=None,
        table=backend.bin_table([values], values.shape, sample.table.cuts, 0),
        source=None,
        made={},
        **ties,
    )
    return whole, _entries(values) / rows.n_rows


def _offsets(problem: Problem, sample: Rows) -> Any:
    """The pilots go on from `init_model`, as the fit will."""
    if (model := problem.earlier) is None:
        return sample.offsets
    return replayed_margins(problem.layout, model, sample)


def _whole_table(layout: Layout, table: BinnedTable | None) -> Features:
    assert table is not None
    own = _stacked(list(table.values()) or [np.empty(table.shape)], 1)
    return _joined(layout.column_ranks, _joined(layout.row_ranks, own, 0), 1)


def _joined(ranks: Collective, own: Any, axis: int) -> Any:
    return _stacked(ranks.allgather_objects(own) if ranks.size > 1 else [own], axis)


def _stacked(parts: list[Any], axis: int) -> Any:
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        stack = sparse.hstack if axis else sparse.vstack
        return stack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts, axis)


def _entries(values: Features) -> int:
    return int(np.count_nonzero(values.data if sparse.issparse(values) else values))

"""The digests by which a checkpoint knows its fit's inputs, however they are stored and spread."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np

from hedgerow._data import on_host
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel
from hedgerow._model.checkpoints import Checkpoints, model_digest

from .digests import bin_sum, cell_sum
from .rows import Rows


def open_checkpoints(
    job: Job, layout: Layout, start: FittedModel, data: Sequence[Rows]
) -> Checkpoints | None:
    """Return the job's checkpoints, if it keeps any, for a fit that adds rounds to `start`.

    `data` is the training set and then the evaluation sets.
    """
    if job.journal is None:
        return None
    return Checkpoints(
        journal=job.journal,
        ranks=layout.ranks,
        parameters=start.parameters,
        digests=_fingerprint(layout, start, data),
        shards=layout.row_ranks.allgather_objects(len(data[0].labels)),
    )


def _fingerprint(layout: Layout, start: FittedModel, data: Sequence[Rows]) -> dict[str, str]:
    """Return a digest of each input. Features count by their bins, unless they have none."""
    (features, labels, weights, offsets), *others = (_digests(layout, some) for some in data)
    parts: dict[str, Any] = {
        "data (features)": (start.schema.to_json(), features),
        "data (labels)": (start.targets.to_json(), labels),
        "data (sample weights)": weights,
        "data (base_margin)": offsets,
        "data (eval_set)": others,
        "init_model": model_digest(replace(start, parameters={})) if start.n_rounds else None,
    }
    return {name: sha256(repr(part).encode()).hexdigest()[:16] for name, part in parts.items()}


def _digests(layout: Layout, data: Rows) -> list[Any]:
    rows, ops = data, layout.backend

    def by_rows(array: Any) -> list[int]:
        own = cell_sum(on_host(ops, array), rows.first_row)
        return [rows.n_rows, sum(layout.row_ranks.allgather_objects(own)) % 2**64]

    own, table, column = 0, data.table, layout.columns.start
    if table is None:
        for block in data.read_values(layout).blocks():
            own += cell_sum(on_host(ops, block), rows.first_row, column)
            column += block.shape[1]
    else:
        own = bin_sum(table, rows.first_row)
    cells = sum(layout.ranks.allgather_objects(own)) % 2**64
    labels = by_rows(rows.labels)
    for ties in rows.ties.values():
        labels += by_rows(np.column_stack([ties]).astype(np.float64))
    return [cells, labels, by_rows(rows.weights), by_rows(data.offsets)]

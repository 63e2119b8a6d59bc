"""The digests by which a checkpoint knows its fit's inputs, however they are stored and spread."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np

from hedgerow._data import on_host
from hedgerow._data.schema_json import schema_to_json
from hedgerow._dataset.digests import bin_sum, cell_sum
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model.checkpoints import Checkpoints, model_digest, open_journal

from .fit import Fit


def open_checkpoints(fit: Fit[Any]) -> Checkpoints | None:
    """Return the fit's checkpoints, if it keeps any, with what an earlier run of it has saved."""
    layout = fit.layout
    if (journal := open_journal(fit.config.checkpoint, layout.ranks.rank)) is None:
        return None
    return Checkpoints(
        journal=journal,
        ranks=layout.ranks,
        parameters=fit.start.parameters,
        digests=_fingerprint(fit),
        shards=layout.row_ranks.allgather_objects(len(fit.train.labels)),
    )


def _fingerprint(fit: Fit[Any]) -> dict[str, str]:
    """Return a digest of each input. Features count by their bins, unless they have none."""
    start, others = fit.start, [_digests(fit.layout, rows) for rows in fit.evaluation]
    features, labels, weights, offsets = _digests(fit.layout, fit.train)
    parts: dict[str, Any] = {
        "data (features)": (schema_to_json(start.schema), features),
        "data (labels)": (start.targets.to_json(), labels),
        "data (sample weights)": weights,
        "data (base_margin)": offsets,
        "data (eval_set)": others,
        "init_model": model_digest(replace(start, parameters={})) if start.n_rounds else None,
    }
    return {name: sha256(repr(part).encode()).hexdigest()[:16] for name, part in parts.items()}


def _digests(layout: Layout, rows: Rows) -> list[Any]:
    ops = layout.backend

    def by_rows(array: Any) -> list[int]:
        own = cell_sum(on_host(ops, array), rows.first_row)
        return [rows.n_rows, sum(layout.row_ranks.allgather_objects(own)) % 2**64]

    own, table, column = 0, rows.table, layout.columns.start
    if table is None:
        for block in rows.read_values(layout).blocks():
            own += cell_sum(on_host(ops, block), rows.first_row, column)
            column += block.shape[1]
    else:
        own = bin_sum(ops, table, rows.first_row)
    cells = sum(layout.ranks.allgather_objects(own)) % 2**64
    labels = by_rows(rows.labels)
    for ties in rows.ties.values():
        labels += by_rows(np.column_stack([ties]).astype(np.float64))
    return [cells, labels, by_rows(rows.weights), by_rows(rows.offsets)]

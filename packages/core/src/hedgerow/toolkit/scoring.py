"""What a package needs of the core to score a model on labelled rows, as `evaluate` does."""

from typing import Any

from hedgerow._data.ties import read_queries
from hedgerow._dataset.constants import constant_predictions
from hedgerow._dataset.given import GivenLabels, query_column, with_named_columns
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scoring import rows_to_score
from hedgerow._params.losses import choose_metrics

__all__ = [
    "GivenLabels",
    "Rows",
    "choose_metrics",
    "constant_predictions",
    "queries_for",
    "read_queries",
    "rows_to_score",
    "with_named_columns",
]


def queries_for(ranker: Any, X: Any, qid: Any) -> Any:
    """Return `qid`, or else the name of the column that a ranker's `score` would take for it."""
    qid = getattr(ranker, "_query_column", None) if qid is None else qid
    return query_column(X, qid) or qid

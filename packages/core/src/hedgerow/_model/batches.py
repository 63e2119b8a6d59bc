"""Predictions for each batch of a source."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import narwhals as nw

from hedgerow import _registry
from hedgerow._data.margins import is_one_number
from hedgerow._data.names import check_names, names_in
from hedgerow._data.sources import built_in_source, frame_of, naming
from hedgerow._progress import counted_phase
from hedgerow.interfaces import Batch, Roles, SourceRequest
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.interfaces.sources import batch_rows

from .fitted import FittedModel
from .frames import (
    Predict,
    check_proba,
    kept_names,
    prediction_columns,
    renamed_apart,
    without_kept,
)


def predict_batches(
    model: FittedModel, predict: Predict, given: Any, keep: Any, proba: bool, base_margin: Any
) -> Iterator[Any]:
    """Check the arguments now, and return Arrow tables that read the source as they are taken."""
    kept = kept_names(keep)
    is_named = base_margin is not None and not is_one_number(base_margin)
    margin_names = names_in("base_margin", base_margin) if is_named else []
    check_proba(model, proba)
    try:
        import pyarrow as pa
    except ModuleNotFoundError as error:
        raise ImportError("This needs PyArrow. Install it with: pip install pyarrow") from error
    request = SourceRequest(
        roles=Roles(base_margin=tuple(margin_names)),
        schema=model.schema,
        targets=model.targets,
        keep=tuple(kept),
    )
    source = _registry.source_for(given, request) or built_in_source(given)
    features = model.schema.names
    needed = {*kept, *margin_names, *(features or ())}
    # A source sizes its batches by its own columns, and there may be far more outputs than those.
    most_rows = batch_rows(len(model.base_margin))

    def with_kept_apart(batch: Batch) -> Batch:
        X, names = batch.frame, frame_of(batch).names
        check_names("keep", kept, names)
        check_names("base_margin", margin_names, names)
        copied = {name: nw.from_native(X, eager_only=True)[name].to_arrow() for name in kept}
        return replace(batch, frame=without_kept(model, X, kept, base_margin), kept=copied)

    def predicted(batch: Batch, n_rows: int) -> Iterator[Any]:
        margins = batch.labels.get("base_margin") if source.applies_roles else None
        for start in range(0, max(n_rows, 1), most_rows):
            rows = slice(start, start + most_rows)
            X = batch.frame if n_rows <= most_rows else _rows_of(batch.frame, rows)
            own_margins = base_margin if margins is None else margins[rows]
            columns = prediction_columns(model, predict, X, proba, base_margin=own_margins)
            copied = {name: column[rows] for name, column in batch.kept.items()}
            yield pa.table(copied | renamed_apart(columns, copied))

    def tables() -> Iterator[Any]:
        with counted_phase("Predicting", source.n_rows, "row", True) as advance:
            for batch in source.batches(lambda name: features is None or name in needed):
                with naming(batch.origin):
                    n_rows = frame_of(batch).n_rows
                    if source.applies_roles:
                        yield from predicted(batch, n_rows)
                    elif n_rows:
                        yield from predicted(with_kept_apart(batch), n_rows)
                advance(n_rows)

    return tables()


def _rows_of(X: Any, rows: slice) -> Any:
    """Return consecutive rows of any table, in its own library."""
    table = X.tocsr() if is_sparse(X) else nw.from_native(X, eager_only=True, pass_through=True)
    return nw.to_native(table[rows], pass_through=True)

"""Predictions for each batch of a source."""

from collections.abc import Iterable, Iterator
from typing import Any

import narwhals as nw
from scipy.sparse import issparse

from hedgerow._data.locations import require_pyarrow
from hedgerow._data.margins import is_one_number
from hedgerow._data.names import check_names, names_in
from hedgerow._dataset.scanning.opening import open_source
from hedgerow._dataset.scanning.roles import frame_of
from hedgerow._dataset.scanning.sources import batch_rows, naming
from hedgerow._model import Model
from hedgerow._model.frames import check_proba, kept_names, prediction_table, without_kept
from hedgerow._progress import counted_phase


def predict_batches(
    model: Model, given: Any, keep: Any, proba: bool, base_margin: Any
) -> Iterator[Any]:
    """The arguments are checked now, and the source is read as the result is."""
    kept = kept_names(keep)
    model._check_offsets(base_margin)
    is_named = base_margin is not None and not is_one_number(base_margin)
    named = {"keep": kept, "base_margin": names_in("base_margin", base_margin) if is_named else []}
    check_proba(model, proba)
    require_pyarrow()
    source, features = open_source(given), model.schema.names
    if source.names is not None:
        with naming(source.label):
            for argument, names in named.items():
                check_names(argument, names, source.names)
    needed = {*kept, *named["base_margin"], *(features or ())}
    # A source sizes its batches by its own columns, and there may be far more outputs than those.
    most_rows = batch_rows(len(model.base_margin))

    def predicted(X: Any) -> Any:
        copied = {name: nw.from_native(X, eager_only=True)[name].to_arrow() for name in kept}
        X = without_kept(model, X, kept, base_margin)
        return prediction_table(model, X, proba, copied, base_margin=base_margin)

    def tables() -> Iterator[Any]:
        with counted_phase("Predicting", source.n_rows, "row", True) as advance:
            for batch in source.batches(lambda name: features is None or name in needed):
                with naming(batch.origin):
                    if not (table := frame_of(batch)).n_rows:
                        continue
                    for argument, names in named.items():
                        check_names(argument, names, table.names)
                    yield from map(predicted, _runs(batch.frame, table.n_rows, most_rows))
                advance(table.n_rows)

    return tables()


def _runs(X: Any, n_rows: int, most_rows: int) -> Iterable[Any]:
    """Return `X` in runs of consecutive rows."""
    if n_rows <= most_rows:
        return [X]
    rows = X.tocsr() if issparse(X) else nw.from_native(X, eager_only=True, pass_through=True)
    starts = range(0, n_rows, most_rows)
    return (nw.to_native(rows[at : at + most_rows], pass_through=True) for at in starts)

"""Predictions as Arrow tables with named columns, for one table or for a source's batches."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from hedgerow._data.locations import require_pyarrow
from hedgerow._data.margins import is_one_number
from hedgerow._data.names import column_names_in, repeated
from hedgerow._dataset.scanning.opening import open_source
from hedgerow._dataset.scanning.roles import check_names, frame_of, names_in
from hedgerow._dataset.scanning.sources import batch_rows, naming
from hedgerow._model import model_of
from hedgerow._progress import counted_phase
from hedgerow.interfaces import DataError, HostArray, ParameterError


def prediction_columns(model: Any, X: Any, proba: bool, **keywords: Any) -> dict[str, HostArray]:
    """A column per target, per quantile of each, or per class for a target's probabilities."""
    fitted = model_of(model)
    names, levels = fitted.targets.column_names, fitted.parameters.get("quantile_alpha")
    if fitted.link_objective._has_spread:
        both = np.stack(model.predict(X, return_std=True, **keywords), axis=-1)
        names = [name + end for name in names for end in ("", "_std")]
        return dict(zip(names, both.reshape(len(both), len(names)).T, strict=True))
    values = (model.predict_proba if proba else model.predict)(X, **keywords)
    if fitted.targets.are_intervals and not proba:
        values = values.astype(str)
    columns = values.reshape(len(values), math.prod(values.shape[1:])).T
    if isinstance(levels, list) and fitted.link_objective.leaf_quantiles:
        names = [f"{name}_q{level}" for name in names for level in levels]
    elif proba and fitted.targets.classes is not None:
        names = [f"{names[0]}_{_spelt(label)}" for label in fitted.targets.classes.tolist()]
    elif len(columns) > len(names):
        names = [f"{name}_{at + 1}" for name in names for at in range(len(columns) // len(names))]
    return dict(zip(names, columns, strict=True))


def prediction_table(model: Any, X: Any, proba: bool, kept: dict[str, Any], **keywords: Any) -> Any:
    """Return an Arrow table of the `kept` columns and then the predictions."""
    predicted = prediction_columns(model, X, proba, **keywords)
    return require_pyarrow().table(kept | _renamed_apart(predicted, kept))


def prediction_frame(
    model: Any, X: Any, keep: Any, proba: bool, iteration_range: Any, base_margin: Any
) -> Any:
    """Return the kept columns and the predictions in the library of `X`, with its index if any."""
    _check_proba(model, proba)
    frame, kept = nw.from_native(X, eager_only=True, pass_through=True), _kept_names(keep)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"predict_frame takes a pandas, polars, Arrow or Dask frame, not a {type(X).__name__}. "
            "Use predict for an array, and predict_batches for a lazy frame."
        )
    check_names("keep", kept, list(map(str, frame.columns)))
    predicted = prediction_columns(
        model,
        _features(model, X, kept, base_margin),
        proba,
        iteration_range=iteration_range,
        base_margin=base_margin,
    )
    # polars would keep objects as they are, where it should find text or numbers.
    columns = {
        name: np.array(values.tolist() or [""])[: len(values)] if values.dtype == object else values
        for name, values in _renamed_apart(predicted, kept).items()
    }
    result = nw.from_dict(columns, backend=frame.implementation)
    if kept:
        # pandas would pair the rows by their index.
        result = nw.concat([nw.maybe_reset_index(frame.select(kept)), result], how="horizontal")
    index = nw.maybe_get_index(frame)
    return result.to_native() if index is None else result.to_native().set_axis(index)


def predict_batches(
    model: Any, given: Any, keep: Any, proba: bool, base_margin: Any
) -> Iterator[Any]:
    """The arguments are checked now, and the source is read as the result is."""
    fitted, kept = model_of(model), _kept_names(keep)
    model._check_offsets(base_margin)
    is_named = base_margin is not None and not is_one_number(base_margin)
    named = {"keep": kept, "base_margin": names_in("base_margin", base_margin) if is_named else []}
    _check_proba(model, proba)
    require_pyarrow()
    source, features = open_source(given), fitted.schema.names
    if source.names is not None:
        with naming(source.label):
            for argument, names in named.items():
                check_names(argument, names, source.names)
    needed = {*kept, *named["base_margin"], *(features or ())}
    # A source sizes its batches by its own columns, and there may be far more outputs than those.
    most_rows = batch_rows(len(fitted.base_margin))

    def predicted(X: Any) -> Any:
        copied = {name: nw.from_native(X, eager_only=True)[name].to_arrow() for name in kept}
        X = _features(model, X, kept, base_margin)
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


def _kept_names(keep: Any) -> list[str]:
    names = names_in("keep", keep)
    if (name := repeated(names)) is not None:
        raise ParameterError(f"keep names the column {name!r} twice.")
    return names


def _features(model: Any, X: Any, kept: list[str], base_margin: Any) -> Any:
    """Drop the kept columns for a model without names, which would take them for features."""
    if not kept or model_of(model).schema.names:
        return X
    # Predicting takes the margins out itself.
    dropped = set(kept).difference(column_names_in(base_margin) or ())
    return nw.from_native(X, eager_only=True).drop(dropped).to_native()


def _renamed_apart(predicted: dict[str, HostArray], kept: Collection[str]) -> dict[str, HostArray]:
    """Add a suffix to each prediction whose name is taken by a kept column."""
    renamed: dict[str, HostArray] = {}
    for name, values in predicted.items():
        while name in kept or name in renamed:
            name += "_predicted"
        renamed[name] = values
    return renamed


def _check_proba(model: Any, proba: bool) -> None:
    if proba and not hasattr(model, "predict_proba"):
        raise ParameterError("proba=True needs a classifier.")


def _spelt(label: object) -> str:
    """A class label as text, spelt as in a column of predictions."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) else label)

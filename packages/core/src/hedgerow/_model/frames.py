"""Predictions as frames with named columns."""

import math
from collections.abc import Callable, Collection
from typing import Any

import narwhals as nw
import numpy as np

from hedgerow._data.names import check_names, column_names_in, names_in, repeated
from hedgerow.interfaces import DataError, HostArray, ParameterError

from .fitted import FittedModel

#: A model's `predict`, or its `predict_proba` where `proba` is set.
Predict = Callable[..., Any]


def prediction_columns(
    model: FittedModel, predict: Predict, X: Any, proba: bool, **keywords: Any
) -> dict[str, HostArray]:
    """Return a column for each target, each of its quantiles, or each class's probability."""
    names, levels = model.targets.column_names, model.parameters.get("quantile_alpha")
    if model.link_objective.has_spread:
        both = np.stack(predict(X, return_std=True, **keywords), axis=-1)
        names = [name + end for name in names for end in ("", "_std")]
        return dict(zip(names, both.reshape(len(both), len(names)).T, strict=True))
    values = predict(X, **keywords)
    if model.targets.are_intervals and not proba:
        values = values.astype(str)
    columns = values.reshape(len(values), math.prod(values.shape[1:])).T
    if isinstance(levels, list) and model.link_objective.leaf_quantiles:
        names = [f"{name}_q{level}" for name in names for level in levels]
    elif proba and model.targets.classes is not None:
        names = [f"{names[0]}_{_spelt(label)}" for label in model.targets.classes.tolist()]
    elif len(columns) > len(names):
        names = [f"{name}_{at + 1}" for name in names for at in range(len(columns) // len(names))]
    return dict(zip(names, columns, strict=True))


def prediction_frame(
    model: FittedModel, predict: Predict, X: Any, keep: Any, proba: bool, base_margin: Any
) -> Any:
    """Return the kept columns and the predictions in the library of `X`, with its index if any."""
    check_proba(model, proba)
    frame, kept = nw.from_native(X, eager_only=True, pass_through=True), kept_names(keep)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"predict_frame takes a pandas, polars, Arrow or Dask frame, not a {type(X).__name__}. "
            "Use predict for an array, and predict_batches for a lazy frame."
        )
    check_names("keep", kept, list(map(str, frame.columns)))
    features = without_kept(model, X, kept, base_margin)
    predicted = prediction_columns(model, predict, features, proba, base_margin=base_margin)
    # polars would keep objects as they are, where it should find text or numbers.
    columns = {
        name: np.array(values.tolist() or [""])[: len(values)] if values.dtype == object else values
        for name, values in renamed_apart(predicted, kept).items()
    }
    result = nw.from_dict(columns, backend=frame.implementation)
    if kept:
        # pandas would pair the rows by their index.
        result = nw.concat([nw.maybe_reset_index(frame.select(kept)), result], how="horizontal")
    index = nw.maybe_get_index(frame)
    return result.to_native() if index is None else result.to_native().set_axis(index)


def kept_names(keep: Any) -> list[str]:
    """Return the argument `keep` as a list of different names."""
    names = names_in("keep", keep)
    if (name := repeated(names)) is not None:
        raise ParameterError(f"keep names the column {name!r} twice.")
    return names


def without_kept(model: FittedModel, X: Any, kept: list[str], base_margin: Any) -> Any:
    """Drop the kept columns for a model without names, which would take them for features."""
    if not kept or model.schema.names:
        return X
    # Predicting takes the margins out itself.
    dropped = set(kept).difference(column_names_in(base_margin) or ())
    return nw.from_native(X, eager_only=True).drop(dropped).to_native()


def renamed_apart(predicted: dict[str, HostArray], kept: Collection[str]) -> dict[str, HostArray]:
    """Add a suffix to each prediction whose name is taken by a kept column."""
    renamed: dict[str, HostArray] = {}
    for name, values in predicted.items():
        while name in kept or name in renamed:
            name += "_predicted"
        renamed[name] = values
    return renamed


def check_proba(model: FittedModel, proba: bool) -> None:
    """Raise if probabilities are asked of a model that is no classifier."""
    if proba and not model.targets.are_classes:
        raise ParameterError("proba=True needs a classifier.")


def _spelt(label: object) -> str:
    """Return a class label as text, spelt as in a column of predictions."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) else label)

"""Writing a model to a file, through the exporter of a format."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import (
    ExportError,
    HostArray,
    Objective,
    ParameterError,
    PortableModel,
)
from hedgerow.toolkit import atomic_write, create_plugin, plugin_names
from hedgerow.toolkit.models import Feature, Schema, declared_categories, is_one_number, model_of

from .common import feature_label, on_features, takes_numbers

_FORMATS_BY_SUFFIX: Final = {".json": "xgboost", ".onnx": "onnx"}


def export(
    model: Any,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    inputs: Literal["matrix", "columns"] = "matrix",
    like: Any = None,
    base_margin: float | None = None,
) -> None:
    """Write a model or a fitted estimator for another library to serve. See `docs/serving.md`.

    `format` is ``"xgboost"`` (boosting), ``"onnx"`` (boosting and forests) or a plugin's name. By
    default it follows a suffix of ``.json`` or ``.onnx``. What the format cannot express raises
    `ExportError`, and a file that was at `path` stays whole.

    With ``inputs="columns"`` an ONNX graph takes each raw column under its name, and does all that
    `predict` does with categories, dates and text. By default it takes a float32 matrix.

    XGBoost must know every category that a served frame's types declare. `like` is a frame with
    those types. The default is the one that `fit` got, which a loaded model does not have.

    If the model was trained with a `base_margin`, an ONNX graph takes it as one more input. Other
    formats need a number here, which is built into the file: 0 exports the trees alone.
    """
    fitted = model_of(model)
    format = format or _FORMATS_BY_SUFFIX.get(Path(path).suffix.lower())
    if format is None:
        raise ParameterError(
            f"The name {os.fspath(path)!r} does not say which format to write. Give one of: "
            f"{', '.join(plugin_names('exporter'))}."
        )
    if inputs not in ("matrix", "columns"):
        raise ParameterError(f"inputs must be 'matrix' or 'columns', not {inputs!r:.60}.")
    if inputs == "columns" and format != "onnx":
        raise ParameterError(f"inputs='columns' is for the onnx format, and not for {format}.")
    for at, column in enumerate(fitted.schema.columns):
        if column.is_presumed and column.categories and column.kind == "number":
            raise ExportError(
                f"LightGBM's file does not say whether column {fitted.schema.label(at)!r} was a "
                "pandas category, and an export could not check that. Import it with "
                "from_lightgbm(path, like=X), where X has the types of training."
            )
    declared = fitted.declared_categories if like is None else declared_categories(like)
    portable = _portable(fitted)
    if inputs == "matrix":
        combined = fitted.schema.combined_features if format == "onnx" else []
        portable = _on_input_columns(portable, fitted.schema, declared or {}, combined)
    if base_margin is not None:
        portable = _with_constant_margin(portable, base_margin)
    if base_margin is not None or fitted.needs_offsets:
        portable = replace(portable, centre=portable.centre - fitted.replaced_margin)
    if format != "onnx":
        portable = _trees_alone(portable, format)
    arguments = (portable, fitted, inputs) if format == "onnx" else (portable,)
    content = create_plugin("exporter", format, *arguments)
    with atomic_write(path) as file:
        file.write(content)


def _with_constant_margin(model: PortableModel, margin: float) -> PortableModel:
    """Return the model with this margin for every row."""
    if model.is_forest:
        raise ParameterError("base_margin is for boosting: a forest has no margin to add to.")
    if not (is_one_number(margin) and math.isfinite(margin)):
        raise ParameterError(f"An export's base_margin is one finite number, not {margin!r:.60}.")
    return replace(model, centre=model.centre + float(margin), takes_base_margin=False)


def _trees_alone(model: PortableModel, format: str) -> PortableModel:
    """Return the model for a format that has only trees and a link, or raise if it needs more."""
    if model.has_spread:
        raise ExportError(
            f"The objective {model.objective!r} has one link for its means and another for its "
            f"spreads, which the {format} format cannot say. Export as onnx."
        )
    if model.threshold != 0.5:
        raise ExportError(
            f"The model predicts a label above a probability of {model.threshold:.4g}, and the "
            f"{format} format would do so above 0.5. Export as onnx. Or set threshold=0.5 on the "
            "estimator, and compare the served probabilities yourself."
        )
    if model.takes_base_margin:
        raise ExportError(
            f"The model was trained with a base_margin, and a file in the {format} format would "
            "predict wrongly, with no error, wherever that is left out. Export as onnx, which "
            "makes it an input. Or pass base_margin=0 to export the trees alone, and give the "
            "margins to the library that serves them."
        )
    trees = model.trees
    splits = np.flatnonzero(np.isin(trees.feature, np.flatnonzero(takes_numbers(model))))
    for marker in model.missing_numbers:
        astray = splits[(marker <= trees.threshold[splits]) != trees.missing_left[splits]]
        if astray.size and not math.isnan(marker):
            raise ExportError(
                f"The model reads {marker:g} as missing, and the {format} format would take it for "
                f"a number in {feature_label(model, trees.feature[astray[0]])}. Export as onnx, or "
                "train and serve with empty cells or NaN in its place."
            )
    return replace(model, missing_numbers=(), zero_is_missing=False)


def _on_input_columns(
    model: PortableModel, schema: Schema, declared: dict[str, HostArray], combined: list[int]
) -> PortableModel:
    """Return the model on its columns and the `combined` features, or raise if it needs more."""
    lacking = np.intersect1d(model.trees.feature, [*schema.derived_features.keys() - combined])
    if len(lacking):
        is_combined = np.isin(lacking, schema.combined_features)
        first = schema.features[lacking[is_combined.argmin()]].name
        source, remedy = "dates or text", "onnx with inputs='columns'"
        if is_combined.all():
            source, remedy = "pairs of columns", "onnx"
        raise ExportError(
            f"The model derives features from {source}, such as {first!r}, which this format "
            f"cannot compute. Export as {remedy}, serve it with hedgerow.Model, or train it with "
            "derived_features=None."
        )
    model = on_features(model, [*schema.places[:-1].tolist(), *combined])
    headers = schema.names or map(str, range(len(schema)))
    return replace(
        model,
        features=(*map(_as_exported, schema.columns), *model.features[len(schema) :]),
        declared_categories={at: declared[h] for at, h in enumerate(headers) if h in declared},
    )


def _as_exported(column: Feature) -> Feature:
    """Return a column, which counts as empty if it is free text that no tree can split on."""
    return replace(column, kind="empty") if column.is_open and not column.categories else column


def _portable(model: Model) -> PortableModel:
    """Return the model on all its features, or raise if its link has no name."""
    objective, averages = model.link_objective, model.aggregation == "mean"
    link = "identity" if averages else objective.link
    if objective.has_spread:
        link = "identity" if objective.built_in_name else None
    if link is None:
        raise ExportError(
            f"The objective {objective.name!r} turns margins into predictions with its own code, "
            "which cannot be exported. Serve it with hedgerow.Model."
        )
    # Absolute error has a quantile too, but leaves its margins as they are.
    sorts_quantiles = type(objective).predict is not Objective.predict
    return PortableModel(
        features=model.schema.features,
        declared_categories={},
        task=model.targets.task,
        target_names=model.targets.names,
        classes=model.targets.classes,
        shape=model.row_shape,
        trees=model.schema.as_sets(model.rounds(0, model.used_rounds)),
        is_forest=averages,
        base_margin=model.base_margin,
        scale=model.scaling.scale,
        centre=model.scaling.centre,
        link=link,
        quantiles=objective.leaf_quantiles if sorts_quantiles else (),
        objective=model.link,
        parameters=model.loss_parameters,
        takes_base_margin=model.needs_offsets,
        missing_numbers=tuple(model.schema.missing_numbers.tolist()),
        zero_is_missing=model.schema.zero_is_missing,
        has_spread=objective.has_spread,
        threshold=model.threshold,
    )

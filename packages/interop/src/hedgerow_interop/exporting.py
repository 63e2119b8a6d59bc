"""Writing a model to a file, through the exporter of a format."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import (
    LEAF,
    ExportError,
    HostArray,
    Objective,
    ParameterError,
    PortableModel,
    Trees,
)
from hedgerow.toolkit import atomic_write, create_plugin, plugin_names
from hedgerow.toolkit.models import Feature, declared_categories, is_one_number, model_of

from .common import feature_label, takes_numbers

_FORMATS_BY_SUFFIX: Final = {".json": "xgboost", ".onnx": "onnx"}


def export(
    model: Any,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    like: Any = None,
    base_margin: float | None = None,
) -> None:
    """Write a model or a fitted estimator for another library to serve. See `docs/serving.md`.

    `format` is ``"xgboost"`` (boosting), ``"onnx"`` (boosting and forests) or a plugin's name. By
    default it follows a suffix of ``.json`` or ``.onnx``. What the format cannot express raises
    `ExportError`, and a file that was at `path` stays whole.

    XGBoost must know every category that a served frame's types declare. `like` is a frame with
    those types. The default is the one that `fit` got, which a loaded model does not have.

    If the model was trained with a `base_margin`, an ONNX graph takes it as a second input. Other
    formats need a number here, which is built into the file: 0 exports the trees alone.
    """
    fitted = model_of(model)
    format = format or _FORMATS_BY_SUFFIX.get(Path(path).suffix.lower())
    if format is None:
        raise ParameterError(
            f"The name {os.fspath(path)!r} does not say which format to write. Give one of: "
            f"{', '.join(plugin_names('exporter'))}."
        )
    declared = fitted.declared_categories if like is None else declared_categories(like)
    portable = _portable(fitted, declared or {})
    if base_margin is not None:
        portable = _with_constant_margin(portable, base_margin, fitted.replaced_margin)
    if format != "onnx":
        portable = _without_extra_inputs(portable, format)
    content = create_plugin("exporter", format, portable)
    with atomic_write(path) as file:
        file.write(content)


def _with_constant_margin(
    model: PortableModel, margin: float, replaced: HostArray | float
) -> PortableModel:
    """Return the model with this margin for every row. `replaced` is what the margin replaces."""
    if model.is_forest:
        raise ParameterError("base_margin is for boosting: a forest has no margin to add to.")
    if not (is_one_number(margin) and math.isfinite(margin)):
        raise ParameterError(f"An export's base_margin is one finite number, not {margin!r:.60}.")
    return replace(model, centre=model.centre + float(margin) - replaced, takes_base_margin=False)


def _without_extra_inputs(model: PortableModel, format: str) -> PortableModel:
    """Return the model for a format that can neither demand a margin nor recode its input."""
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
    return replace(model, missing_numbers=())


def _on_input_columns(model: Model) -> Trees:
    """Return the trees that predict, or raise if they split on a derived feature."""
    schema = model.schema
    trees = schema.as_sets(model.rounds(0, model.used_rounds))
    derived = schema.derived_features
    if used := [derived[at][1].name for at in np.intersect1d(trees.feature, [*derived]).tolist()]:
        raise ExportError(
            f"The model derives features from dates or text, such as {used[0]!r}, which this "
            "format cannot compute. Serve it with hedgerow.Model, which needs only NumPy, or "
            "train it with derived_features=None."
        )
    columns = np.where(trees.feature == LEAF, LEAF, schema.places.searchsorted(trees.feature))
    return replace(trees, feature=columns.astype(trees.feature.dtype))


def _as_exported(column: Feature) -> Feature:
    """Return a column, which counts as empty if it is free text that no tree can split on."""
    return replace(column, kind="empty") if column.is_open and not column.categories else column


def _portable(model: Model, declared: dict[str, HostArray]) -> PortableModel:
    """Return the model as an exporter receives it, or raise if its link has no name."""
    objective, averages = model.link_objective, model.aggregation == "mean"
    link = "identity" if averages else objective.link
    if objective.has_spread:
        raise ExportError(
            f"The objective {objective.name!r} has one link for its means and another for its "
            "spreads, which no export can say. Serve it with Hedgerow."
        )
    if link is None:
        raise ExportError(
            f"The objective {objective.name!r} turns margins into predictions with its own code, "
            "which cannot be exported."
        )
    # Absolute error has a quantile too, but leaves its margins as they are.
    sorts_quantiles = type(objective).predict is not Objective.predict
    headers = model.schema.names or map(str, range(len(model.schema)))
    return PortableModel(
        features=tuple(map(_as_exported, model.schema.columns)),
        declared_categories={
            at: declared[name] for at, name in enumerate(headers) if name in declared
        },
        task=model.targets.task,
        target_names=model.targets.names,
        classes=model.targets.classes,
        shape=model.row_shape,
        trees=_on_input_columns(model),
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
    )

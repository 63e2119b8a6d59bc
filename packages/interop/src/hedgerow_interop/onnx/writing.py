"""A model as an ONNX file: its inputs, the trees, and the operators that give predictions."""

import json
import math
from dataclasses import replace
from typing import Any, Final

import numpy as np
from onnx import ModelProto, helper

from hedgerow import Model
from hedgerow.interfaces import ExportError, FeatureCoding, HostArray, PortableModel

from ..common import describe_outputs, float32_output_fault
from .graph import TEXT, Graph, Value, is_storable
from .inputs import column_names, read_columns, read_matrix, with_combinations
from .trees import MOST_BYTES, tree_margins

#: The oldest versions that have what each kind of graph needs: of the file, and of each domain's
#: operators. From 5 on, ai.onnx.ml lacks the tree operator with vector leaves.
_MATRIX_VERSIONS: Final = 8, {"": 17, "ai.onnx.ml": 3}
_COLUMNS_VERSIONS: Final = 9, {"": 20, "ai.onnx.ml": 4, "com.microsoft": 1}

#: The tasks whose output is a number for each target, and no class.
_VALUE_TASKS: Final = ("regression", "ranking", "survival")


def to_onnx(model: PortableModel, source: Model | None, inputs: str) -> bytes:
    """Return the bytes of an ONNX file that predicts as the model does.

    Its `inputs` are a float32 "matrix" or the raw "columns" of `source`, the `Model` it came from.
    """
    file = ModelProto(producer_name="hedgerow")
    file.graph.name = "hedgerow"
    columns_of = source if inputs == "columns" else None
    schema = None if columns_of is None else columns_of.schema
    graph = Graph(file.graph, [] if schema is None else column_names(schema))
    about: dict[str, Any]
    if columns_of is None:
        columns = model.features[: len(source.schema) if source else None]
        about = {"features": list(map(_describe, columns))}
        features, dtype = (
            read_matrix(graph, replace(model, features=columns)),
            _matrix_output_type(model),
        )
        if source is not None:
            features = with_combinations(features, source.schema.combinations, range(len(columns)))
    else:
        about = {"kinds": [column.kind for column in columns_of.schema.columns]}
        (model, features), dtype = read_columns(graph, model, columns_of), np.float64
    in_order = columns_of is not None and not columns_of.sums_exactly
    margins = tree_margins(model, features, in_order) * model.scale + model.centre
    if model.takes_base_margin:
        margins += _given_margins(graph, len(model.base_margin), is_flat=schema is not None)
    write_outputs = _write_values if model.task in _VALUE_TASKS else _write_classes
    write_outputs(model, _through_link(model, margins), dtype)

    file.ir_version, versions = _MATRIX_VERSIONS if schema is None else _COLUMNS_VERSIONS
    file.opset_import.extend(
        helper.make_opsetid(domain, versions[domain]) for domain in sorted(graph.domains)
    )
    helper.set_model_props(
        file, {"hedgerow": json.dumps(about | describe_outputs(model), allow_nan=False)}
    )
    if len(content := file.SerializeToString()) > MOST_BYTES:
        raise ExportError("The model does not fit the 2 GiB of an ONNX file. Train a smaller one.")
    return bytes(content)


def _matrix_output_type(model: PortableModel) -> Any:
    """Return float32, unless that would lose the digits of the values."""
    # A margin from the user may be as far from zero as any target.
    is_wide = model.link == "identity" and (model.takes_base_margin or float32_output_fault(model))
    return np.float64 if is_wide and model.task in _VALUE_TASKS else np.float32


def _given_margins(graph: Graph, n_outputs: int, is_flat: bool) -> Value:
    """Add the input for the rows' own margins. If `is_flat`, one output's are a vector."""
    shape = () if is_flat and n_outputs == 1 else (n_outputs,)
    given = graph.input(graph.free_name("base_margin"), np.float64, *shape).reshape(-1, n_outputs)
    return graph.refusing(given, ~(np.abs(given) < np.inf), "base_margin must be finite")


def _through_link(model: PortableModel, margins: Any) -> Any:
    match model.link:
        case "identity":
            return margins
        case "exp":
            return np.exp(margins)
        case "expm1":
            return np.exp(margins) - 1
        case "square":
            return margins * np.abs(margins)
        case "softplus":
            return margins.where(margins > 0, 0) + np.log(1 + np.exp(-np.abs(margins)))
        case "softmax":
            return margins.apply("Softmax", axis=1)
        case "sigmoid":
            # onnxruntime's Sigmoid has no correct digit in a probability below 1e-7.
            return 1 / (1 + np.exp(-margins))


def _write_values(model: PortableModel, values: Value, dtype: Any) -> None:
    graph = values.graph
    if model.has_spread:
        pairs, shape = values.reshape(-1, 2), model.shape[:-1]
        graph.output("values", pairs[:, 0].astype(dtype), *shape)
        graph.output("std", pairs[:, 1].apply("Exp").astype(dtype), *shape)
        return
    if (count := len(model.quantiles)) > 1:
        by_target = [values.reshape(-1, count), np.array([count])]
        rising, _ = graph.add_several("TopK", by_target, [None, np.int64], largest=0)
        values = rising[:, np.argsort(np.argsort(model.quantiles))]
    graph.output("values", values.astype(dtype), *model.shape)


def _write_classes(model: PortableModel, chances: Value, dtype: Any) -> None:
    graph = chances.graph
    if model.task == "multiclass":
        if model.is_forest:
            totals = chances.sum(1, keepdims=True)
            chances = chances / totals.where(totals > 0, 1)
        chosen = chances.apply("ArgMax", axis=1, dtype=np.int64)
    else:
        chosen = (chances > model.threshold).astype(np.int64)
    if model.classes is None:
        graph.output("label", chosen, *model.shape)
        graph.output("probabilities", chances.astype(dtype), *model.shape)
        return
    if model.task == "binary":
        chances = graph.concat([1 - chances, chances], 1)
    graph.output("label", graph.constant(_labels(model.classes))[chosen])
    graph.output("probabilities", chances.astype(dtype), len(model.classes))


def _labels(classes: HostArray) -> HostArray:
    """Return the classes in a type that ONNX has."""
    if classes.dtype.kind in "biuf":
        return classes
    texts = list(map(str, classes))
    if lost := [text for text in texts if not is_storable(text)]:
        raise ExportError(
            f"ONNX holds text in UTF-8, which cannot spell the class {lost[0]!r:.60}. Rename it "
            "and train again."
        )
    return np.array(texts, TEXT)


def _describe(feature: FeatureCoding) -> dict[str, Any]:
    # JSON has no token for an infinity.
    levels = [str(c) if c in (math.inf, -math.inf) else c for c in feature.categories]
    coded = bool(levels) and not feature.takes_codes
    return {"name": feature.name, "kind": feature.kind, "categories": levels if coded else None}

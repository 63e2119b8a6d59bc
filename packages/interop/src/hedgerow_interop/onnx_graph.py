"""Building the ONNX graph: the tree ensemble, then the operators that give predictions."""

import json
import math
from typing import Any, Final

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from hedgerow.interfaces import FeatureCoding, HostArray, PortableModel

from .common import as_float32, describe_outputs, float32_output_fault, takes_numbers
from .onnx_trees import ensemble_attributes

#: Old enough for the runtimes in use. Later sets drop the tree operator with vector leaves.
_IR_VERSION: Final = 8
_OPERATOR_SETS: Final = {"": 17, "ai.onnx.ml": 3}

_INPUT: Final = "X"
_MARGIN_INPUT: Final = "base_margin"

#: The tasks whose output is a number for each target, and no class.
_VALUE_TASKS: Final = ("regression", "ranking", "survival")


class _Graph:
    """An ONNX graph builder. A node's input is a value's name, or an array to store as constant."""

    def __init__(self, n_features: int) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "hedgerow", [_rows(_INPUT, TensorProto.FLOAT, n_features)], []),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*item) for item in _OPERATOR_SETS.items()],
            producer_name="hedgerow",
        )

    def add(self, operator: str, *inputs: str | HostArray, **attributes: Any) -> str:
        """Append a node, and return its first output."""
        graph = self.model.graph
        name = f"{operator}_{len(graph.node)}"
        node = graph.node.add(
            op_type=operator,
            domain="ai.onnx.ml" if operator == "TreeEnsembleRegressor" else "",
            input=[self._named(value) for value in inputs],
            output=[name, f"{name}_indices"] if operator == "TopK" else [name],
        )
        node.attribute.extend(_attribute(*item) for item in attributes.items())
        return name

    def input(self, name: str, element: int, *shape: int) -> str:
        """Give the graph another input, with this shape for each row, and return its name."""
        self.model.graph.input.append(_rows(name, element, *shape))
        return name

    def output(self, name: str, value: str, element: int, *shape: int) -> None:
        """Make `value` the graph's output `name`, with this shape for each row."""
        self.add("Reshape", value, np.array([-1, *shape], np.int64))
        self.model.graph.node[-1].output[0] = name
        self.model.graph.output.append(_rows(name, element, *shape))

    def _named(self, value: str | HostArray) -> str:
        if isinstance(value, str):
            return value
        constants = self.model.graph.initializer
        constants.append(numpy_helper.from_array(value, f"constant_{len(constants)}"))
        return str(constants[-1].name)


def to_onnx(model: PortableModel) -> bytes:
    """Return the bytes of an ONNX file that predicts as the model does."""
    # A margin from the user may be as far from zero as any target.
    is_wide = model.link == "identity" and (model.takes_base_margin or float32_output_fault(model))
    dtype = np.dtype(np.float64 if is_wide and model.task in _VALUE_TASKS else np.float32)
    graph = _Graph(len(model.features))
    predictions = _through_link(graph, model, _margins(graph, model, dtype))
    if model.task in _VALUE_TASKS:
        graph.output(
            "values",
            _with_sorted_quantiles(graph, model, predictions),
            _element(dtype),
            *model.shape,
        )
    else:
        _classify(graph, model, predictions)
    about = {"features": list(map(_describe, model.features)), **describe_outputs(model)}
    helper.set_model_props(graph.model, {"hedgerow": json.dumps(about, allow_nan=False)})
    return bytes(graph.model.SerializeToString())


def _features(graph: _Graph, model: PortableModel) -> str:
    """Return the input with NaN in place of the model's markers of missing values."""
    features = _INPUT
    for marker in model.missing_numbers:
        # NaN equals nothing, so it spares the codes of categories and the times.
        markers = as_float32(np.where(takes_numbers(model), marker, np.nan))
        is_marked = graph.add("Equal", features, markers)
        features = graph.add("Where", is_marked, as_float32(np.nan), features)
    return features


def _margins(graph: _Graph, model: PortableModel, dtype: np.dtype[Any]) -> str:
    features = _features(graph, model)
    total = graph.add("TreeEnsembleRegressor", features, **ensemble_attributes(model))
    if model.is_forest:
        total = graph.add("Div", total, as_float32(len(model.trees)))
    if dtype != np.float32:
        total = graph.add("Cast", total, to=_element(dtype))
    start = model.base_margin * model.scale + model.centre
    scaled = graph.add("Mul", total, model.scale.astype(dtype))
    margins = graph.add("Add", scaled, start.astype(dtype))
    if not model.takes_base_margin:
        return margins
    given = graph.input(_MARGIN_INPUT, TensorProto.DOUBLE, len(model.base_margin))
    return graph.add("Add", margins, graph.add("Cast", given, to=_element(dtype)))


def _through_link(graph: _Graph, model: PortableModel, margins: str) -> str:
    match model.link:
        case "identity":
            return margins
        case "exp":
            return graph.add("Exp", margins)
        case "expm1":
            return graph.add("Sub", graph.add("Exp", margins), as_float32(1))
        case "softmax":
            return graph.add("Softmax", margins, axis=1)
        case "sigmoid":
            # onnxruntime's Sigmoid has no correct digit in a probability below 1e-7.
            odds_against = graph.add("Exp", graph.add("Neg", margins))
            return graph.add("Reciprocal", graph.add("Add", odds_against, as_float32(1)))


def _with_sorted_quantiles(graph: _Graph, model: PortableModel, values: str) -> str:
    count = len(model.quantiles)
    if count < 2:
        return values
    by_target = graph.add("Reshape", values, np.array([-1, count], np.int64))
    rising = graph.add("TopK", by_target, np.array([count], np.int64), largest=0)
    return graph.add("Gather", rising, np.argsort(np.argsort(model.quantiles)), axis=1)


def _classify(graph: _Graph, model: PortableModel, chances: str) -> None:
    if model.classes is None:
        chosen = graph.add("Greater", chances, as_float32(0.5))
        labels = graph.add("Cast", chosen, to=TensorProto.INT64)
        graph.output("label", labels, TensorProto.INT64, *model.shape)
        graph.output("probabilities", chances, TensorProto.FLOAT, *model.shape)
        return
    if model.task == "binary":
        chances = graph.add("Concat", graph.add("Sub", as_float32(1), chances), chances, axis=1)
    classes = model.classes
    if classes.dtype.kind in "UO":
        classes = np.array(list(map(str, classes)), object)
    labels = graph.add("Gather", classes, graph.add("ArgMax", chances, axis=1))
    graph.output("label", labels, _element(classes.dtype))
    graph.output("probabilities", chances, TensorProto.FLOAT, len(classes))


def _describe(feature: FeatureCoding) -> dict[str, Any]:
    # JSON has no token for an infinity.
    levels = [str(c) if c in (math.inf, -math.inf) else c for c in feature.categories]
    coded = bool(levels) and not feature.takes_codes
    return {"name": feature.name, "kind": feature.kind, "categories": levels if coded else None}


def _element(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _rows(name: str, element: int, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, ["rows", *shape])


def _attribute(name: str, value: Any) -> AttributeProto:
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    # The helper would inspect each of millions of items.
    field = {"i": "ints", "f": "floats", "S": "strings"}[value.dtype.kind]
    return AttributeProto(name=name, type=field.upper(), **{field: value.tolist()})

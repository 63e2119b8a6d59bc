"""Helpers for the XGBoost and ONNX exporters: float32 checks, category sides and metadata."""

from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import LEAF, ExportError, Flags, HostArray, PortableModel

#: The share of a target's spread that an export may lose by rounding to float32.
_TOLERATED_ROUNDING: Final = 1e-3


def feature_label(model: PortableModel, index: int) -> str:
    """Return how an error refers to a feature: by its name, or else its position."""
    name = model.features[index].name
    return f"the feature {int(index) if name is None else name!r}"


def takes_numbers(model: PortableModel) -> Flags:
    """Return whether each feature is a plain number, and neither a category nor a time."""
    return np.array([own.kind == "number" and not own.categories for own in model.features])


def as_float32(values: Any) -> HostArray:
    """Cast to float32. Values that are too large become infinite, without a warning."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def float32_thresholds(model: PortableModel) -> HostArray:
    """Return the (nodes,) thresholds in float32, or raise if that merges or overflows any."""
    trees = model.trees
    nearest = as_float32(trees.threshold)
    # Rounded down, a threshold has the same float32 values at or below it as before.
    with np.errstate(over="ignore"):
        rounded = np.where(nearest > trees.threshold, np.nextafter(nearest, -np.inf), nearest)
    nodes = np.flatnonzero((trees.feature != LEAF) & (trees.n_words == 0))
    nodes = nodes[np.lexsort((trees.threshold[nodes], trees.feature[nodes]))]
    feature, exact, near = trees.feature[nodes], trees.threshold[nodes], rounded[nodes]

    if (lost := np.flatnonzero(np.isinf(nearest[nodes]) & np.isfinite(exact))).size:
        raise ExportError(
            f"The format compares in float32, and {feature_label(model, feature[lost[0]])} has the "
            f"threshold {exact[lost[0]]}, which is too large for that. Export as onnx with "
            "inputs='columns', or rescale it and train again."
        )
    merged = (feature[1:] == feature[:-1]) & (near[1:] == near[:-1]) & (exact[1:] != exact[:-1])
    if (at := np.flatnonzero(merged)).size:
        raise ExportError(
            f"The format compares in float32, which would merge the thresholds {exact[at[0]]} and "
            f"{exact[at[0] + 1]} of {feature_label(model, feature[at[0]])}. Export as onnx with "
            "inputs='columns'. Or subtract an offset from that feature and train again."
        )
    return rounded


def float32_output_fault(model: PortableModel) -> str | None:
    """Say why float32 cannot hold the model's margins, or return None if it can."""
    sizes = as_float32(np.abs(model.centre) + model.scale)
    if np.isinf(sizes).any():
        return "the targets are too large for that"
    steps = np.spacing(sizes)
    if not (coarse := np.flatnonzero(steps > _TOLERATED_ROUNDING * model.scale)).size:
        return None
    at = coarse[0]
    return (
        f"that has steps of {steps[at]:.3g} near {model.centre[at]:.3g}, where output {at} has a "
        f"spread of {model.scale[at]:.3g}"
    )


def category_sides(model: PortableModel, node: int) -> tuple[Flags, bool]:
    """Return whether each category goes left at a split, and whether an unknown code does."""
    trees = model.trees
    feature = model.features[trees.feature[node]]
    left = trees.categories_left(node, len(feature.categories))
    return left, bool(left[-1] if feature.takes_codes else trees.missing_left[node])


def describe_outputs(model: PortableModel) -> dict[str, Any]:
    """Return the task, targets, classes and quantiles as JSON values, for a file's metadata."""
    return {
        "task": model.task,
        "targets": model.target_names,
        "classes": None if model.classes is None else model.classes.tolist(),
        "quantiles": model.quantiles or None,
    }


def on_features(model: PortableModel, numbers: list[int]) -> PortableModel:
    """Return the model with these features in this order. They include all that it splits on."""
    trees, places = model.trees, np.zeros(len(model.features), model.trees.feature.dtype)
    places[numbers] = np.arange(len(numbers))
    return replace(
        model,
        features=[model.features[number] for number in numbers],
        trees=replace(trees, feature=np.where(trees.feature == LEAF, LEAF, places[trees.feature])),
    )

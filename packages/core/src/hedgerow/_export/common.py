"""What both formats need: a model in float32, the sides of its categories, and its labels."""

import warnings
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import LEAF, ExportError, Flags, HostArray, PortableModel

#: The share of a target's spread that float32 may lose without a warning.
_TOLERATED_ROUNDING: Final = 1e-3


def feature_label(model: PortableModel, index: int) -> str:
    name = model.features[index].name
    return f"the feature {int(index) if name is None else name!r}"


def as_float32(values: Any) -> HostArray:
    """Infinite where the values are too large."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def float32_thresholds(model: PortableModel) -> HostArray:
    """(nodes,) a value that was at most a threshold still is once both are rounded to nearest."""
    trees = model.trees
    rounded = as_float32(trees.threshold)
    nodes = np.flatnonzero((trees.feature != LEAF) & (trees.n_words == 0))
    nodes = nodes[np.lexsort((trees.threshold[nodes], trees.feature[nodes]))]
    feature, exact, near = trees.feature[nodes], trees.threshold[nodes], rounded[nodes]

    if (lost := np.flatnonzero(np.isinf(near) & np.isfinite(exact))).size:
        raise ExportError(
            f"The format compares in float32, and {feature_label(model, feature[lost[0]])} has the "
            f"threshold {exact[lost[0]]}, which is too large for that. Rescale it and train again."
        )
    merged = (feature[1:] == feature[:-1]) & (near[1:] == near[:-1]) & (exact[1:] != exact[:-1])
    if (at := np.flatnonzero(merged)).size:
        raise ExportError(
            f"The format compares in float32, which would merge the thresholds {exact[at[0]]} and "
            f"{exact[at[0] + 1]} of {feature_label(model, feature[at[0]])}. Subtract an offset "
            "from that feature, or convert it to float32, and train again."
        )
    return rounded


def check_float32_outputs(model: PortableModel) -> None:
    """Refuse targets that float32 cannot hold, and warn of those that it blurs."""
    sizes = as_float32(np.abs(model.centre) + model.scale)
    if np.isinf(sizes).any():
        raise ExportError(
            "The format predicts in float32, and the targets are too large for that. Rescale them "
            "and train again."
        )
    steps = np.spacing(sizes)
    if (coarse := np.flatnonzero(steps > _TOLERATED_ROUNDING * model.scale)).size:
        at = coarse[0]
        warnings.warn(
            f"The format predicts in float32, which has steps of {steps[at]:.3g} near "
            f"{model.centre[at]:.3g}, where output {at} has a spread of {model.scale[at]:.3g}. "
            "For closer predictions, centre and rescale that target before training.",
            stacklevel=2,
        )


def category_sides(model: PortableModel, node: int) -> tuple[Flags, bool]:
    """Whether each category goes left at a split, and whether a code that is none of them does."""
    trees = model.trees
    feature = model.features[trees.feature[node]]
    left = trees.categories_left(node, len(feature.categories))
    return left, bool(left[-1] if feature.takes_codes else trees.missing_left[node])


def describe_outputs(model: PortableModel) -> dict[str, Any]:
    """What neither format has a place for, as JSON values."""
    return {
        "task": model.task,
        "targets": model.target_names,
        "classes": None if model.classes is None else model.classes.tolist(),
        "quantiles": model.quantiles or None,
    }

"""Fused kernels for the built-in objectives."""

from typing import Final

import numpy as np

from hedgerow.interfaces import VALUE, Array, Objective

from .device import Device

#: The kernels of `gradients.cu`, by objective.
_KERNELS: Final = {
    "reg:squarederror": "squared_error",
    "binary:logistic": "logistic",
    "reg:logistic": "logistic",
    "multi:softprob": "softmax",
    "count:poisson": "tweedie",
    "reg:gamma": "tweedie",
    "reg:tweedie": "tweedie",
    "reg:pseudohubererror": "huber",
    "reg:absoluteerror": "pinball",
    "reg:quantileerror": "pinball",
}

#: The kernels whose Hessian is 1, so that outputs with the same weights share its lane.
_UNIT_HESSIANS: Final = ("squared_error", "pinball")

#: The kernels that take `Objective.loss_settings`.
_WITH_SETTINGS: Final = ("tweedie", "huber", "pinball")


def fused_gradients(
    device: Device, objective: Objective, labels: Array, margins: Array, weights: Array | None
) -> Array | None:
    """Compute `TreeBackend.gradients` in one kernel, or return None if there is none for it."""
    name = _KERNELS.get(objective.built_in_name or "")
    if name is None or labels.dtype != np.float32:
        return None
    n_rows, n_outputs = margins.shape
    n_weights = 0 if weights is None else weights.shape[1]
    n_hessians = max(1, n_weights) if name in _UNIT_HESSIANS else n_outputs
    lanes = device.empty((n_rows, n_outputs + n_hessians), VALUE)
    kernel = device.kernel("gradients", name)
    arguments = labels, margins, weights, n_rows, n_outputs, n_weights, n_hessians, lanes
    if name == "softmax":
        kernel.stride(n_rows, *arguments)
    elif name in _WITH_SETTINGS:
        settings = device.put(objective.loss_settings(n_outputs), np.float64)
        kernel.sweep(margins.shape, *arguments, settings)
    else:
        kernel.sweep(margins.shape, *arguments)
    return lanes

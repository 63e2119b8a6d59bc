"""Fused gradient kernels for built-in objectives, bit-equal to their array code."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import VALUE, HostArray, Objective

from .kernels import elementwise
from .kernels.compiling import fixed_if_narrow
from .kernels.vectors import WIDTH
from .memory import read_only_flat
from .threads import Threads

#: The number of exponentials that softmax computes at once, in one long loop.
_POWERS: Final = 1024


def softmax_memory(n_outputs: int) -> HostArray:
    return np.zeros(-(-_POWERS // n_outputs) * n_outputs + WIDTH)


def _softmax(
    labels: HostArray, margins: HostArray, weights: HostArray | None, n_outputs: int, *rest: Any
) -> None:
    elementwise.softmax(labels, margins, weights, n_outputs, *rest, softmax_memory(n_outputs))


#: For an objective's name, its kernel and whether it has a Hessian for each output.
_FUSED: Final[dict[str, tuple[Callable[..., None], bool]]] = {
    "reg:squarederror": (elementwise.squared_error, False),
    "binary:logistic": (elementwise.logistic, True),
    "reg:logistic": (elementwise.logistic, True),
    "multi:softprob": (_softmax, True),
}


def compiled_lanes(objective: Objective, weights: HostArray | None, n_outputs: int) -> int | None:
    """Return how many lanes a kernel writes for this objective, or None if no kernel serves."""
    fused = _FUSED.get(objective.built_in_name or "")
    if fused is None or (weights is not None and weights.shape[1] > 1):
        return None
    return n_outputs + (n_outputs if fused[1] else 1)


class FusedObjectives:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # Kept between rounds, since fresh pages cost as much as the gradients themselves.
        self._lanes = np.empty((0, 0), VALUE)

    def gradients(
        self, objective: Objective, labels: HostArray, margins: HostArray, weights: HostArray | None
    ) -> HostArray | None:
        """Return the lanes of `TreeBackend.gradients`, or None if no kernel computes them."""
        n_rows, n_outputs = margins.shape
        if (n_lanes := compiled_lanes(objective, weights, n_outputs)) is None:
            return None
        (kernel, own_hessians), shape = _FUSED[objective.name], (n_rows, n_lanes)
        if self._lanes.shape != shape:
            self._lanes = np.empty(shape, VALUE)

        def compute(rows: slice) -> None:
            kernel(
                read_only_flat(labels[rows]),
                margins[rows].reshape(-1),
                None if weights is None else read_only_flat(weights[rows]),
                n_outputs,
                fixed_if_narrow(n_outputs),
                self._lanes[rows].reshape(-1),
            )

        self._threads.over_rows(compute, (n_rows, shape[1] * (4 if own_hessians else 1)))
        return self._lanes

"""Fused gradient kernels for built-in objectives, bit-equal to their array code."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import VALUE, HostArray, Objective

from .kernels import elementwise, round_steps
from .kernels.compiling import fixed_if_narrow
from .kernels.elementwise import HUBER, PINBALL, TWEEDIE
from .kernels.vectors import WIDTH
from .memory import read_only_flat
from .threads import Threads

#: The number of exponentials that softmax computes at once, in one long loop.
_POWERS: Final = 1024


def softmax_memory(n_outputs: int) -> HostArray:
    return np.zeros(-(-_POWERS // n_outputs) * n_outputs + WIDTH)


class CompiledLoss(NamedTuple):
    kernel: Callable[..., None]
    step: Callable[..., None]  #: which runs the kernel in a fused round
    has_own_hessians: bool  #: whether each output has one
    rule: int | None = None  #: for `elementwise.by_formula`

    def n_lanes(self, n_outputs: int) -> int:
        return n_outputs + (n_outputs if self.has_own_hessians else 1)


_LOGISTIC: Final = CompiledLoss(elementwise.logistic, round_steps.logistic_shard, True)
_TWEEDIE, _HUBER, _PINBALL = (
    CompiledLoss(elementwise.by_formula, round_steps.formula_shard, rule != PINBALL, rule)
    for rule in (TWEEDIE, HUBER, PINBALL)
)

_LOSSES: Final = {
    "reg:squarederror": CompiledLoss(
        elementwise.squared_error, round_steps.squared_error_shard, False
    ),
    "binary:logistic": _LOGISTIC,
    "reg:logistic": _LOGISTIC,
    "multi:softprob": CompiledLoss(elementwise.softmax, round_steps.softmax_shard, True),
    "count:poisson": _TWEEDIE,
    "reg:gamma": _TWEEDIE,
    "reg:tweedie": _TWEEDIE,
    "reg:pseudohubererror": _HUBER,
    "reg:absoluteerror": _PINBALL,
    "reg:quantileerror": _PINBALL,
}


def compiled_loss(objective: Objective | None, weights: HostArray | None) -> CompiledLoss | None:
    """Return the kernel for an objective, if there is one and a row's outputs share a weight."""
    if objective is None or (weights is not None and weights.shape[1] > 1):
        return None
    return _LOSSES.get(objective.built_in_name or "")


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
        if (loss := compiled_loss(objective, weights)) is None:
            return None
        shape = n_rows, loss.n_lanes(n_outputs)
        if self._lanes.shape != shape:
            self._lanes = np.empty(shape, VALUE)

        def compute(rows: slice) -> None:
            more: tuple[Any, ...] = ()
            if loss.rule is not None:
                more = loss.rule, objective.loss_settings(n_outputs)
            elif loss.kernel is elementwise.softmax:
                more = (softmax_memory(n_outputs),)
            loss.kernel(
                read_only_flat(labels[rows]),
                margins[rows].reshape(-1),
                None if weights is None else read_only_flat(weights[rows]),
                n_outputs,
                fixed_if_narrow(n_outputs),
                self._lanes[rows].reshape(-1),
                *more,
            )

        self._threads.over_rows(compute, (n_rows, shape[1] * (4 if loss.has_own_hessians else 1)))
        return self._lanes

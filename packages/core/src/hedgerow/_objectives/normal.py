"""A normal distribution for each target: its mean, and the logarithm of its spread."""

from dataclasses import dataclass, replace
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import Array, ArrayOps, Floats, LabelledRows, Metric, Objective, numerics

from .noise import LOG_ROOT_TWO_PI

#: The logarithm of a spread stays this near to that of the whole target's.
_LEAST, _MOST = -10.0, 7.0

#: Pilots see no gain under this, or they would overfit the noisy rows to narrow the others further.
_LEAST_IN_PILOTS: Final = -7.0

#: A row further out, in its own spreads, counts as this far, so that it does not drown the rest.
_FARTHEST: Final = 30.0


@dataclass
class Normal(Objective):
    """In training, a spread's label is the negative of the user's base margin, or else zero.

    The spread's Hessian is the mean of the true one and its expectation. The first vanishes on a
    row that is fitted well, and with the second an outlier would take a step of any size.
    """

    name = "reg:normal"
    tasks = ("regression",)
    default_metric = "normal-nloglik"
    scales_targets = True
    has_spread = True

    #: The logarithm of what each target was divided by.
    log_scale: Any = 0.0

    @property
    def outputs_per_target(self) -> int:
        return 2

    def scaled(self, scale: Floats) -> Self:
        return replace(self, log_scale=numerics.log(scale[::2]))

    def units(self, scale: Floats) -> tuple[Floats, Floats]:
        return 1 / scale, np.ones_like(scale)

    def base_margin(self, rows: LabelledRows) -> Floats:
        means = rows.column_means(lambda labels: labels)
        pivot = rows.ops.to_device(means)
        variances = rows.column_means(lambda labels: (labels - pivot) * (labels - pivot))[::2]
        logs = numerics.log(np.maximum(variances, 1e-300)) / 2
        means[1::2] += np.maximum(logs, _LEAST) + self.log_scale
        return means

    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        xp, errors = ops.xp, margins - labels
        logs = self._scaled_logs(ops, errors)
        inverse = ops.exp(-xp.clip(logs, _LEAST, _MOST))
        z = xp.clip(errors[:, ::2] * inverse, -_FARTHEST, _FARTHEST)
        pull = 1.0 - z * z
        pull = xp.where((logs <= _LEAST) & (pull > 0), 0.0, pull)
        return _paired(ops, z * inverse, pull), _paired(ops, inverse * inverse, 1.0 + z * z)

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        return _paired(ops, margins[:, ::2], ops.exp(ops.xp.ascontiguousarray(margins[:, 1::2])))

    def _scaled_logs(self, ops: ArrayOps, errors: Array) -> Array:
        return errors[:, 1::2] - ops.to_device(np.atleast_1d(self.log_scale))

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float:
        """Return the typical spread after calibration, on which alone the likelihood then rests."""
        ops, xp = rows.ops, rows.ops.xp

        def squares_and_logs(labels: Array, values: Array) -> Array:
            margins = _paired(ops, values[:, ::2], ops.log(xp.ascontiguousarray(values[:, 1::2])))
            errors = margins - labels
            logs = xp.clip(self._scaled_logs(ops, errors), _LEAST_IN_PILOTS, _MOST)
            z = xp.clip(errors[:, ::2] * ops.exp(-logs), -_FARTHEST, _FARTHEST)
            return _paired(ops, z * z, logs)

        squares, logs = rows.column_means(squares_and_logs, predictions).reshape(-1, 2).T
        losses = numerics.log(np.maximum(squares, 1e-300)) / 2 + logs
        weights = np.ones(len(logs)) if rows.output_weights is None else rows.output_weights[::2]
        mean = numerics.ordered_sum(losses * weights) / numerics.ordered_sum(weights)
        return float(numerics.exp(np.array([mean]))[0])


def _paired(ops: ArrayOps, first: Array, second: Array) -> Array:
    both = ops.xp.empty((first.shape[0], 2 * first.shape[1]), dtype=ops.xp.float64)
    both[:, ::2], both[:, 1::2] = first, second
    return both


class NormalLoss(Metric):
    """The mean negative log-likelihood of the labels under the predicted normal distributions."""

    name = "normal-nloglik"
    tasks = ("regression",)

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        def loss(labels: Array, values: Array) -> Array:
            spreads = rows.ops.xp.ascontiguousarray(values[:, 1::2])
            z = (labels[:, ::2] - values[:, ::2]) / spreads
            losses = z * z / 2 + rows.ops.log(spreads) + LOG_ROOT_TWO_PI
            return _paired(rows.ops, losses, losses)

        return rows.mean(loss, predictions)


class OfMeans(Metric):
    """A metric that knows nothing of spreads. It sees each mean twice, as it does each label."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self.name, self.tasks = metric, metric.name, metric.tasks
        self.higher_is_better = metric.higher_is_better

    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        return self._metric(rows, _paired(rows.ops, predictions[:, ::2], predictions[:, ::2]))

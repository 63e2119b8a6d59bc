"""Built-in losses as LightGBM and XGBoost train them, where no other setting makes the difference.

`translate` chooses these. Each keeps the `name` of the loss that it varies, so its model is saved,
exported and continued as a model of that loss.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import Array, Floats, LabelledRows, Objective, numerics
from hedgerow.toolkit.objectives import AbsoluteError, Logistic, Quantile, Softmax, SquaredError

from .peer_links import Intensity, OneVersusAll, SquareRoot
from .peer_ranking import LightGBMLambdaGain, XGBoostLambdaGain, XGBoostPairOrder


def _with_plain_lanes_times(
    plain: Objective, rows: LabelledRows, margins: Array, factors: Array
) -> Array:
    """Return a built-in loss's gradients and Hessians, from its fast kernel, times `factors`."""
    xp = rows.ops.xp
    return plain.weighted_lanes(rows, margins) * xp.astype(factors, xp.float32)


@dataclass
class LightGBMLogistic(Logistic):
    """LightGBM weighs the classes in its gradients, but starts from their unweighted shares."""

    scale_pos_weight: float = 1.0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(scale_pos_weight=parameters["scale_pos_weight"])

    def base_margin(self, rows: LabelledRows) -> Floats:
        # The rows' weights already hold the factor, which multiplies the odds.
        return super().base_margin(rows) - numerics.log(np.array([self.scale_pos_weight]))

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        return Logistic().weighted_lanes(rows, margins)


class LightGBMUnbalanced(LightGBMLogistic):
    """Under LightGBM's `is_unbalance`, the rarer class is weighed up by the ratio of the counts."""

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        negative, positive = rows.prepared(_balancing_weights)
        factors = rows.ops.xp.where(rows.labels > 0, positive, negative)
        return _with_plain_lanes_times(Logistic(), rows, margins, factors)


def _balancing_weights(rows: LabelledRows) -> tuple[float, float]:
    """Return the weights of the negative and positive class, which ignore the sample weights."""
    positives = np.count_nonzero(rows.ops.to_host(rows.labels))
    own = np.array([len(rows.labels) - positives, positives], np.int64)
    counts = rows.collective.allreduce(own, "sum")
    negative, positive = (counts.max() / counts).tolist() if counts.all() else (1.0, 1.0)
    return negative, positive


class LightGBMSoftmax(Softmax):
    """For K classes, LightGBM's Hessian has the factor K / (K - 1) where Hedgerow's has 2."""

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        n_classes = margins.shape[1]
        factors = np.repeat([1.0, n_classes / max(2 * (n_classes - 1), 1)], n_classes)
        return _with_plain_lanes_times(Softmax(), rows, margins, rows.ops.to_device(factors))


class LightGBMAbsoluteError(AbsoluteError):
    """LightGBM does not scale its labels, nor hold back a small leaf whose labels are far out."""

    scales_targets = False


class LightGBMQuantile(Quantile):
    """As under its absolute error, LightGBM neither scales the labels nor holds a leaf back."""

    scales_targets = False


class XGBoostLogistic(Logistic):
    """Under `scale_pos_weight`, XGBoost starts one Newton step away from a margin of zero."""

    def base_margin(self, rows: LabelledRows) -> Floats:
        return 4 * rows.column_means(lambda labels: labels) - 2

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        return Logistic().weighted_lanes(rows, margins)


def _lightgbm_default(binary: type[Objective], parameters: Mapping[str, Any]) -> Objective:
    """Return the loss that LightGBM's estimator for the fit's task has by default."""
    by_task: dict[str, type[Objective]] = {
        "binary": binary,
        "multilabel": Logistic,
        "multiclass": LightGBMSoftmax,
        "ranking": LightGBMLambdaGain,
    }
    return by_task.get(parameters.get("task", ""), SquaredError).from_parameters(parameters)


PEER_VARIANTS: Final[dict[str, Callable[[Mapping[str, Any]], Objective]]] = {
    "auto:lightgbm": partial(_lightgbm_default, LightGBMLogistic),
    "auto:lightgbm-unbalanced": partial(_lightgbm_default, LightGBMUnbalanced),
    "binary:lightgbm": LightGBMLogistic.from_parameters,
    "binary:lightgbm-unbalanced": LightGBMUnbalanced.from_parameters,
    "multi:lightgbm": LightGBMSoftmax.from_parameters,
    "reg:lightgbm-l1": LightGBMAbsoluteError.from_parameters,
    "reg:lightgbm-quantile": LightGBMQuantile.from_parameters,
    "rank:lightgbm": LightGBMLambdaGain.from_parameters,
    **{kind.name: kind.from_parameters for kind in (SquareRoot, Intensity, OneVersusAll)},
    "binary:xgboost": XGBoostLogistic.from_parameters,
    "rank:xgboost-ndcg": XGBoostLambdaGain.from_parameters,
    "rank:xgboost-pairwise": XGBoostPairOrder.from_parameters,
}

"""Settings that are allowed, but will not do what their user is likely to have meant."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from hedgerow.interfaces import Metric, Objective

#: A loss's own parameter: its default, and the objective and the metric that read it.
_READERS: Final = {
    "huber_slope": (1.0, "reg:pseudohubererror", "mphe"),
    "tweedie_variance_power": (1.5, "reg:tweedie", "tweedie-deviance"),
    "aft_loss_distribution": (None, "survival:aft", "aft-nloglik"),
    "aft_loss_distribution_scale": (None, "survival:aft", "aft-nloglik"),
}


def boosting_cautions(
    parameters: Mapping[str, Any],
    objective: Objective,
    metrics: Sequence[Metric],
) -> Iterator[str]:
    for name, (default, own_objective, own_metric) in _READERS.items():
        is_read = objective.name == own_objective or any(m.name == own_metric for m in metrics)
        if objective.built_in_name and parameters[name] != default and not is_read:
            yield f"{name} has no effect on {objective.name}. It is for {own_objective}."

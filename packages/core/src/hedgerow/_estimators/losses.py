"""From the `objective` and `eval_metric` parameters to objects that fit the task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

from hedgerow import _registry
from hedgerow._data import Targets
from hedgerow._objectives import CallableMetric, CallableObjective
from hedgerow.interfaces import Metric, Objective, ParameterError

_DEFAULT_OBJECTIVES: Final = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multilabel": "binary:logistic",
    "multiclass": "multi:softprob",
}


def choose_objective(
    parameters: Mapping[str, Any], targets: Targets
) -> tuple[Objective, str, Targets]:
    """The objective, the name of the one that predicts, and the targets as it needs them."""
    choice, default = parameters["objective"], _DEFAULT_OBJECTIVES[targets.task]
    if choice is None or isinstance(choice, str):
        choice = _registry.create("objective", choice or default, parameters)
    if not isinstance(choice, Objective):
        link = _registry.create("objective", default, parameters)
        return CallableObjective(choice, link, targets.task, targets.flat), default, targets
    if targets.task == "binary" and choice.tasks == ("multiclass",):
        targets = replace(targets, task="multiclass")
    _check_task("objective", choice, targets)
    return choice, choice.name, targets


def choose_metrics(
    choices: Sequence[Any], parameters: Mapping[str, Any], targets: Targets
) -> list[Metric]:
    metrics: list[Metric] = []
    for choice in choices:
        if isinstance(choice, str):
            choice = _registry.create("metric", choice, parameters)
        elif not isinstance(choice, Metric):
            choice = CallableMetric(choice, targets.task, targets.flat)
        _check_task("metric", choice, targets)
        if any(metric.name == choice.name for metric in metrics):
            raise ParameterError(f"Two metrics are named {choice.name!r}.")
        metrics.append(choice)
    return metrics


def _check_task(kind: str, choice: Objective | Metric, targets: Targets) -> None:
    if targets.task not in choice.tasks:
        raise ParameterError(
            f"The {kind} {choice.name!r} is for {' or '.join(choice.tasks)} targets, "
            f"but these are {targets.task}."
        )

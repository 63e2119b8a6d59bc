"""The built-in objectives and metrics register as a third party's would."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from hedgerow.interfaces import Metric, Objective, Plugin, hookimpl

from .losses import OBJECTIVES
from .metrics import METRICS

T = TypeVar("T", Objective, Metric)


def _plugin(kind: type[T]) -> Plugin[Callable[[Mapping[str, Any]], T]]:
    return Plugin(kind.name, kind.from_parameters, interface_version=1)


@hookimpl
def hedgerow_objectives() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
    return map(_plugin, OBJECTIVES)


@hookimpl
def hedgerow_metrics() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Metric]]]:
    return map(_plugin, METRICS)

"""The built-in objectives and metrics register as a third party's would."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from hedgerow.interfaces import Metric, Objective, Plugin, hookimpl

from .aft import AcceleratedFailure, AftLoss
from .concordance import Concordance
from .cox import Cox, CoxLoss
from .losses import OBJECTIVES
from .metrics import METRICS
from .normal import Normal, NormalLoss
from .ranking import LambdaGain, LambdaPrecision, PairOrder
from .ranking_metrics import MeanAveragePrecision, NormalisedGain

T = TypeVar("T", Objective, Metric)


def _plugins(*kinds: type[T]) -> list[Plugin[Callable[[Mapping[str, Any]], T]]]:
    return [Plugin(kind.name, kind.from_parameters, interface_version=2) for kind in kinds]


@hookimpl
def hedgerow_objectives() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
    others = Normal, LambdaGain, LambdaPrecision, PairOrder, Cox, AcceleratedFailure
    return _plugins(*OBJECTIVES, *others)


@hookimpl
def hedgerow_metrics() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Metric]]]:
    others = NormalLoss, NormalisedGain, MeanAveragePrecision, Concordance, CoxLoss, AftLoss
    return _plugins(*METRICS, *others)

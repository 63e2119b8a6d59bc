"""The built-in objectives and metrics register as a third party's would."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, TypeVar

from hedgerow.interfaces import Metric, Objective, Plugin, hookimpl

from .aft import AcceleratedFailure, AftLoss
from .concordance import Concordance
from .cox import Cox, CoxLoss
from .losses import OBJECTIVES
from .metrics import METRICS
from .normal import Normal, NormalLoss
from .peer_variants import PEER_VARIANTS
from .ranking import LambdaGain, LambdaPrecision, PairOrder
from .ranking_metrics import MeanAveragePrecision, NormalisedGain

T = TypeVar("T", Objective, Metric)

_MORE_OBJECTIVES: Final[tuple[type[Objective], ...]] = (
    Normal,
    LambdaGain,
    LambdaPrecision,
    PairOrder,
    Cox,
    AcceleratedFailure,
)
_MORE_METRICS: Final[tuple[type[Metric], ...]] = (
    NormalLoss,
    NormalisedGain,
    MeanAveragePrecision,
    Concordance,
    CoxLoss,
    AftLoss,
)


def _plugin(kind: type[T]) -> Plugin[Callable[[Mapping[str, Any]], T]]:
    return Plugin(kind.name, kind.from_parameters, interface_version=2)


@hookimpl
def hedgerow_objectives() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
    yield from map(_plugin, (*OBJECTIVES, *_MORE_OBJECTIVES))
    for name, factory in PEER_VARIANTS.items():
        yield Plugin(name, factory, interface_version=2)


@hookimpl
def hedgerow_metrics() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Metric]]]:
    return map(_plugin, (*METRICS, *_MORE_METRICS))

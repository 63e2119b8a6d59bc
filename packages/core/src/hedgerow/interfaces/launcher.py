"""Training and predicting on a collection that lives on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .journal import Journal


@dataclass(frozen=True)
class Oversight:
    """What stays in the caller's process while the ranks train elsewhere.

    It stands in for the estimator's `callbacks`, `verbose` and `checkpoint`.
    """

    #: Each is told of every round once, before the next begins. A true result ends the fit.
    callbacks: Sequence[Callable[[Any], object]]
    #: They are told the same, but may miss rounds, and no rank waits for them.
    displays: Sequence[Callable[[Any], object]]
    journal: Journal | None


@dataclass(frozen=True)
class ForScheduler:
    """As `X` in `fit`: a table in memory, to be sent to the cluster at `address`."""

    table: Any
    address: str


class Launcher(ABC):
    """Cuts a distributed collection and runs the ordinary `fit` on each part, with a collective."""

    @abstractmethod
    def fit(
        self, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any], oversight: Oversight
    ) -> Any:
        """Return a fitted copy of `estimator`. `arguments` are the other arguments of `fit`."""

    @abstractmethod
    def predict(self, estimator: Any, method: str, X: Any, arguments: Mapping[str, Any]) -> Any:
        """Apply a method of the fitted estimator to each part of `X`, lazily."""

"""Training and predicting on a collection that lives on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any


class Launcher(ABC):
    """Cuts a distributed collection and runs the ordinary `fit` on each part, with a collective."""

    @abstractmethod
    def fit(self, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> Any:
        """Return a fitted copy of `estimator`. `arguments` are the other arguments of `fit`."""

    @abstractmethod
    def predict(self, estimator: Any, method: str, X: Any, arguments: Mapping[str, Any]) -> Any:
        """Apply a method of the fitted estimator to each part of `X`, lazily."""

"""Fitting a `Model` from an estimator's name and parameters alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, Self

from hedgerow._dataset.given import GivenData, GivenLabels
from hedgerow._model import Model
from hedgerow._model.parameters import ESTIMATOR_KINDS
from hedgerow._params.checking import NOT_STORED, checked_together
from hedgerow._params.config import EstimatorType

from .holding_out import HeldOutParts
from .launching import launch

#: The defaults of the parameters that no model holds, by how the trees add up. Others are None.
_UNSTORED: Final[dict[str, dict[str, Any]]] = {
    "sum": dict.fromkeys(NOT_STORED - {"gather_trees"})
    | {"n_estimators": "auto", "backend": "cpu", "data_split": "row"},
    "mean": dict.fromkeys(NOT_STORED - {"callbacks"})
    | {"n_estimators": 100, "backend": "cpu", "data_split": "broadcast", "gather_trees": True},
}


def estimator_type(name: str) -> EstimatorType:
    """Return what the name of an estimator's class says about its fits."""
    kind = ESTIMATOR_KINDS[name]
    task = kind.tasks[0] if kind.tasks[0] in ("ranking", "survival") else None
    return EstimatorType(name, name.endswith("Classifier"), kind.aggregation == "mean", task)


@dataclass(frozen=True)
class Recipe:
    """What an unfitted estimator holds: the name of its class, and all its parameters."""

    estimator: str
    parameters: dict[str, Any]

    @classmethod
    def default(cls, estimator: str) -> Self:
        """Return the recipe of the estimator of this name, left at its defaults."""
        kind = ESTIMATOR_KINDS[estimator]
        return cls(estimator, kind.defaults | _UNSTORED[kind.aggregation])

    def changed(self, **parameters: Any) -> Self:
        return replace(self, parameters=self.parameters | parameters)

    @property
    def is_forest(self) -> bool:
        return estimator_type(self.estimator).is_forest

    def check(self) -> None:
        """Raise now what `fit` would raise for the parameters, before any rows are read."""
        checked_together(self.parameters, self.is_forest)

    def fit(self, rows: Mapping[str, Any], held_out: Sequence[Mapping[str, Any]] = ()) -> Model:
        """Fit and return a model. Each set of rows is given as an estimator's arguments by name."""
        data, *eval_set = map(_given, (rows, *held_out))
        trained = launch(estimator_type(self.estimator), self.parameters, data, eval_set)
        names = "backend", "n_jobs", "unknown_category"
        return Model._of(trained.model, **{name: self.parameters[name] for name in names})

    def held_out_parts(self, rows: Mapping[str, Any]) -> HeldOutParts:
        """Return the splitter of the rows that a fit in one process would use."""
        return HeldOutParts(estimator_type(self.estimator), self.parameters, _given(rows))


def _given(rows: Mapping[str, Any]) -> GivenData:
    return GivenData(rows["X"], GivenLabels(*(rows.get(name) for name in GivenLabels._fields)))

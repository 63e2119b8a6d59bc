"""Everything that a fit learns."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Final, Literal, Self, TypeAlias

import numpy as np

from hedgerow import _registry
from hedgerow._data import Schema, Targets
from hedgerow._objectives import Average
from hedgerow.interfaces import Floats, HostArray, ModelFileError, Objective, Trees

from .objective_settings import with_settings
from .profile import Profile
from .suspects import Suspects
from .validation import Validation

#: For each evaluation set, each metric's value after each round.
Curves: TypeAlias = dict[str, dict[str, list[float]]]

#: A forest keeps its out-of-bag score in its curves, under this name and then "score".
OUT_OF_BAG: Final = "out_of_bag"


def map_curves(curves: Curves, change: Callable[[list[float]], list[float]]) -> Curves:
    """Return the curves with `change` applied to each one's list of values."""
    return {data: {name: change(own[name]) for name in own} for data, own in curves.items()}


@dataclass(frozen=True, eq=False)
class TargetScaling:
    """The user's units are ``margin * scale + centre``, for each output."""

    centre: Floats
    scale: Floats

    @classmethod
    def identity(cls, n_outputs: int) -> Self:
        """Return the scaling that changes nothing."""
        return cls(np.zeros(n_outputs), np.ones(n_outputs))

    @cached_property
    def is_identity(self) -> bool:
        return not self.centre.any() and bool((self.scale == 1).all())


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The trees, and all else that a fit learns. `Model` adds the methods that predict."""

    estimator: str  #: the name of its class
    #: How the trees' leaves add up to a margin. A forest's mean is itself the prediction.
    aggregation: Literal["sum", "mean"]
    parameters: dict[str, Any]  #: those that shape the model, as JSON values
    schema: Schema
    targets: Targets
    link: str  #: the objective that turns margins into predictions
    scaling: TargetScaling
    base_margin: HostArray  #: (outputs,) float32
    trees: Trees
    best_iteration: int | None  #: set by early stopping
    curves: Curves

    #: XGBoost's rule, which an imported model keeps: a user's base margin is not added to ours.
    offsets_replace_base: bool = False
    #: Whether boosted trees add up as integers and not in float32, to match LightGBM's float64.
    sums_exactly: bool = False
    #: What the fit made of the parameters that were "auto" or left to the task.
    resolved: dict[str, Any] | None = None
    #: For each target, if the objective has several outputs that are not quantiles.
    objective_outputs: int = 1
    #: Whether it was trained on a user's base margin, without which its predictions are off.
    needs_offsets: bool = False
    #: The attributes of an `Objective` instance that its plugin's factory would not restore.
    objective_settings: dict[str, Any] | None = None
    #: Of a Cox model: (steps, 2) times, and the logarithm of the cumulative hazard at each.
    baseline: Floats | None = None
    #: What early stopping found on held-out rows, or else the pilots.
    validation: Validation | None = None
    #: The training rows' counts by bin. An import, or a file of an earlier release, has none.
    profile: Profile | None = None
    #: The columns that the fit warned of, as identifiers or as leaks of the target.
    suspects: tuple[Suspects, ...] = ()

    # These two are not saved.
    objective: Objective | None = field(default=None, repr=False)  #: if the user passed an object
    declared_categories: dict[str, HostArray] | None = field(default=None, repr=False)

    @property
    def replaced_margin(self) -> HostArray | float:
        """The amount to subtract from a user's base margin before that is added."""
        return self.base_margin if self.offsets_replace_base else 0.0

    @cached_property
    def link_objective(self) -> Objective:
        """The objective that turns margins into predictions."""
        if self.aggregation == "mean":
            return Average(self.targets.task)
        link = self.objective or with_settings(self.registered_objective(), self.objective_settings)
        if link.outputs_per_target != self.outputs_per_target:
            raise ModelFileError(
                f"The model has {self.outputs_per_target} output(s) for a target, but its "
                f"objective {self.link} has {link.outputs_per_target}."
            )
        return link

    @property
    def loss_parameters(self) -> dict[str, Any]:
        """The parameters for making objectives and metrics, with the fit's choices for the loss."""
        chosen = self.resolved or {}
        names = (name for name in chosen if name.startswith("aft_") or name == "threshold")
        return self.parameters | {name: chosen[name] for name in names}

    @cached_property
    def threshold(self) -> float:
        """The probability above which `predict` gives the second class, or a label."""
        threshold = self.loss_parameters.get("threshold", 0.5)
        if isinstance(threshold, str):
            raise ModelFileError(
                f"This is the checkpoint of a fit that has not ended, so threshold={threshold!r} "
                "is not yet chosen. Run that fit again to finish it, or use predict_proba."
            )
        return float(threshold)

    def with_threshold(self, threshold: float | str) -> Self:
        """Return the model with this parameter, and without any threshold that was chosen."""
        resolved = self.resolved and {k: v for k, v in self.resolved.items() if k != "threshold"}
        return replace(
            self, parameters=self.parameters | {"threshold": threshold}, resolved=resolved
        )

    def registered_objective(self) -> Objective:
        """Return the objective that the plugin named `link` makes from the stored parameters."""
        parameters = self.loss_parameters | self.parameters.get("objective_parameters", {})
        objective: Objective = _registry.create("objective", self.link, parameters)
        return objective

    @property
    def trees_per_round(self) -> int:
        """The number of trees in a round: one, or one for each output."""
        return len(self.base_margin) // int(self.trees.values.shape[1])

    @property
    def n_rounds(self) -> int:
        """The number of rounds, even those after the best. A forest has one for each tree."""
        return len(self.trees) // self.trees_per_round

    @cached_property
    def output_axis(self) -> tuple[int, ...]:
        """The length of the predictions' last axis, if a target has a list of outputs."""
        if isinstance(levels := self.parameters.get("quantile_alpha"), list):
            return (len(levels),)
        return (self.objective_outputs,) if self.objective_outputs > 1 else ()

    @property
    def outputs_per_target(self) -> int:
        """How many outputs a target has side by side, such as its quantiles."""
        return math.prod(self.output_axis)

    @cached_property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of a row's outputs: an axis of targets unless y was 1-D, and `output_axis`."""
        n_targets = len(self.base_margin) // self.outputs_per_target
        flat = self.targets.task == "binary" or (self.targets.flat and n_targets == 1)
        return self.output_axis if flat else (n_targets, *self.output_axis)

    @cached_property
    def used_rounds(self) -> int:
        """The number of rounds that predict, unless the caller asks for others."""
        return self.n_rounds if self.best_iteration is None else self.best_iteration + 1

    @property
    def best_score(self) -> float | None:
        """The value that early stopping watches, at the last round that predicts."""
        if self.best_iteration is not None and self.validation is not None:
            return self.validation.score
        curves = [values for own in self.curves.values() for values in own.values()]
        # Curves end with the model, but may start after the rounds of an `init_model`.
        from_end = self.n_rounds - self.used_rounds + 1
        return curves[-1][-from_end] if curves and len(curves[-1]) >= from_end else None

    @property
    def oob_score(self) -> float | None:
        """A forest's score on the rows that each tree left out, if it was asked for."""
        return next(iter(self.curves.get(OUT_OF_BAG, {}).get("score", ())), None)

    @property
    def blend(self) -> list[dict[str, Any]]:
        """The settings of each member, if the rounds are several models' in turn."""
        return (self.resolved or {}).get("blend") or self.parameters.get("blend") or []

    @property
    def n_estimators(self) -> int:
        """The number of rounds, or in a blend the number that each member has."""
        return -(-self.n_rounds // max(len(self.blend), 1))

    def given_parameters(self) -> dict[str, Any]:
        """Return `parameters` as the user gave them, with "auto" for a chosen `multi_strategy`."""
        is_automatic = "multi_strategy" in (self.resolved or {})
        return self.parameters | {"multi_strategy": "auto"} if is_automatic else self.parameters

    def used_parameters(self) -> dict[str, Any]:
        """Return the parameters with the value that each "auto" became, where that is known."""
        used = {**self.parameters, **(self.resolved or {}), "n_estimators": self.n_estimators}
        used.pop("objective_parameters", None)
        derived = used["derived_features"]
        used["derived_features"] = derived if isinstance(derived, list) else bool(derived)
        return {name: deepcopy(value) for name, value in used.items() if value != "auto"}

    def rounds(self, first: int, stop: int) -> Trees:
        """Return the trees of the rounds from `first` up to but not including `stop`."""
        return self.trees.between(first * self.trees_per_round, stop * self.trees_per_round)

    def first_rounds(self, most: int) -> Self:
        """Return the model as it was after at most that many rounds."""
        surplus = max(0, self.n_rounds - most)
        curves = map_curves(self.curves, lambda values: values[: max(0, len(values) - surplus)])
        return replace(self, trees=self.rounds(0, self.n_rounds - surplus), curves=curves)

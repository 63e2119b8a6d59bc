"""Objectives and metrics: each is written once, for every device and layout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np

from .arrays import ArrayOps
from .collective import Collective
from .dtypes import Array, Floats, Sums

Task: TypeAlias = Literal["regression", "binary", "multiclass", "multilabel", "ranking", "survival"]

#: How margins become predictions. "expm1" is ``exp(margin) - 1``, "softplus" is
#: ``log(1 + exp(margin))``, and "square" is ``margin * abs(margin)``.
Link: TypeAlias = Literal["identity", "exp", "expm1", "sigmoid", "softmax", "softplus", "square"]

#: What a fit learns after its last round: Cox's baseline hazard, or a calibration on held-out rows.
Finishing: TypeAlias = Literal["baseline", "spreads", "quantiles"]

_Prepared = TypeVar("_Prepared")


class _GradientOps(Protocol):
    """The one method that an objective needs of the `TreeBackend` that holds the training rows."""

    def gradients(self, objective: Any, labels: Array, margins: Array, weights: Array) -> Array: ...


class LabelledRows(Protocol):
    """This rank's labels, with exact means over the rows of all ranks."""

    @property
    def ops(self) -> ArrayOps:
        """The device that holds the arrays."""

    @property
    def collective(self) -> Collective:
        """The ranks that hold the other rows."""

    @property
    def ranks(self) -> Collective:
        """Every rank of the fit, those that hold the same rows included."""
        return self.collective

    @property
    def labels(self) -> Array:
        """(rows, outputs), one-hot for multiclass. A masked cell is zero and has no weight."""

    @property
    def weights(self) -> Array | None:
        """(rows, 1) or (rows, outputs); None where all are one."""

    @property
    def output_weights(self) -> Floats | None:
        """(outputs,) how much each counts in a pooled metric; None where all count alike."""

    @property
    def queries(self) -> Sums | None:
        """For ranking, on the host: each row's query, as all ranks number it."""
        return None

    @property
    def bounds(self) -> Floats | None:
        """For survival, on the host: (rows, 2), the earliest and latest time of each event.

        The label is then 1 where the latest is finite.
        """
        return None

    def prepared(self, make: Callable[["LabelledRows"], _Prepared]) -> _Prepared:
        """Return ``make(self)``, which is cached. It must not rest on the weights, which change."""
        return make(self)

    def column_means(self, function: Callable[..., Array], *arrays: Array) -> Floats:
        """Return the weighted mean of each column of the row-wise ``function(labels, *arrays)``.

        The function gets float64 arrays. A column with no weight has a mean of zero.
        """

    def mean(self, function: Callable[..., Array], *arrays: Array) -> float:
        """Return the weighted mean of `function` over all cells, or NaN if none has any weight."""


class LabelRule(NamedTuple):
    """What an objective asks of every label."""

    wanted: str
    holds: Callable[[Array], Array]


class _Configurable:
    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Make an instance from the estimator's checked parameters. A metric also gets `task`."""
        return cls()


class Objective(_Configurable, ABC):
    """A loss. Its methods are row-wise, and take and return float64 device arrays."""

    name: str
    tasks: tuple[Task, ...]
    default_metric: str

    #: The name of what `predict` does, for exporters. It is None in a class that overrides
    #: `predict` and names no link itself.
    link: Link | None = "identity"

    #: Whether the loss keeps its shape when targets are centred and scaled.
    scales_targets: bool = False

    #: If there are any, each target has an output for each, side by side, whose base margin and
    #: leaves are that quantile of its residuals.
    leaf_quantiles: tuple[float, ...] = ()

    #: Whether outliers hardly move the fit. Its targets are then scaled around their median.
    is_robust: bool = False

    label_rule: LabelRule | None = None

    #: Stands in for a `max_delta_step` of zero.
    default_max_step: float = np.inf

    #: Whether `split_lanes` chooses the splits, in place of the gradients or a sketch of them.
    has_split_gradients: bool = False

    #: Whether a target's two outputs are a mean and the logarithm of a standard deviation.
    has_spread: bool = False

    #: Whether an event's time may be known only to lie between two others.
    takes_intervals: bool = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "predict" in vars(cls) and "link" not in vars(cls):
            cls.link = None

    @property
    def built_in_name(self) -> str | None:
        """Its name if it is one of Hedgerow's own, which a subclass or a namesake is not."""
        kind = type(self)
        is_ours = kind.__module__.startswith("hedgerow._objectives.")
        return vars(kind).get("name") if is_ours else None

    @property
    def outputs_per_target(self) -> int:
        """A target's outputs lie side by side, and its labels are repeated for each."""
        return len(self.leaf_quantiles) or 1

    @property
    def finishing(self) -> Finishing | None:
        """What a fit with this loss learns after its last round, if anything."""
        return "spreads" if self.has_spread else None

    def own_parameters(self) -> dict[str, Any]:
        """Return JSON values to save with the model, which `from_parameters` then also gets."""
        return {}

    def scaled(self, scale: Floats) -> Self:
        """Return this loss for targets that were divided by `scale`."""
        return self

    def units(self, scale: Floats) -> tuple[Floats, Floats]:
        """Return a scaled gradient of 1 and the root of a scaled gain of 1 in the user's units."""
        return scale, scale

    def base_margin(self, rows: LabelledRows) -> Floats:
        """Return each output's margin before the first tree."""
        return np.zeros(rows.labels.shape[1])

    def intercept(self, rows: LabelledRows, offsets: Array) -> Floats | None:
        """Return each output's best constant beside a user's base margin, for the first trees."""
        return None

    @abstractmethod
    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        """Return unweighted gradients, (rows, outputs), and Hessians, which are never negative.

        Hessians are (rows, 1) if they are equal across outputs, else (rows, outputs).
        """

    def loss_settings(self, n_outputs: int) -> Floats:
        """Return the (2, outputs) numbers that a built-in loss passes to its rule in `formulas`."""
        return np.zeros((2, n_outputs))

    def weighted_lanes(self, rows: LabelledRows, margins: Array) -> Array:
        """Return a round's gradients on all of a rank's rows, as `pack_gradients` lays them out.

        `margins` are float32. A loss that is not row-wise overrides this, and may use the ranks.
        """
        return cast(_GradientOps, rows.ops).gradients(self, rows.labels, margins, rows.weights)

    def split_lanes(self, rows: LabelledRows, lanes: Array, n_outputs: int) -> tuple[Array, int]:
        """Return the lanes that choose a tree's splits, and how many of them are gradients."""
        return lanes, n_outputs

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        """Turn margins into values or probabilities."""
        return margins

    def pilot_loss(self, rows: LabelledRows, predictions: Array) -> float | None:
        """Return a loss above zero by which to compare pilots, or None for the default metric."""
        return None


class Metric(_Configurable, ABC):
    """A measure of predictions over the rows of all ranks, in the user's units."""

    name: str
    tasks: tuple[Task, ...]
    higher_is_better: bool = False

    @abstractmethod
    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        """Return the metric of (rows, outputs) float64 predictions from `Objective.predict`."""

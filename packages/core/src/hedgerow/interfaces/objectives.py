"""Objectives and metrics: each is written once, for every device and layout."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

from .arrays import ArrayOps
from .collective import Collective
from .dtypes import Array, Floats

Task: TypeAlias = Literal["regression", "binary", "multiclass", "multilabel"]


class LabelledRows(Protocol):
    """This rank's labels, with exact means over the rows of all ranks."""

    @property
    def ops(self) -> ArrayOps: ...

    @property
    def collective(self) -> Collective:
        """The ranks that hold the other rows."""

    @property
    def labels(self) -> Array:
        """(rows, outputs), one-hot for multiclass. A masked cell is zero and has no weight."""

    @property
    def weights(self) -> Array | None:
        """(rows, 1) or (rows, outputs); None where all are one."""

    def column_means(self, function: Callable[..., Array], *arrays: Array) -> Floats:
        """The weighted mean of each column of the row-wise ``function(labels, *arrays)``.

        The function gets float64 arrays. A column with no weight has a mean of zero.
        """

    def mean(self, function: Callable[..., Array], *arrays: Array) -> float:
        """As `column_means`, pooled over all cells."""


class Objective(ABC):
    """A loss. Its methods are row-wise, and take and return float64 device arrays."""

    name: str
    tasks: tuple[Task, ...]
    default_metric: str

    #: Whether the loss keeps its shape when targets are centred and scaled.
    scales_targets: bool = False

    @abstractmethod
    def base_margin(self, rows: LabelledRows) -> Floats:
        """(outputs,) the margin before the first tree."""

    @abstractmethod
    def gradients(self, ops: ArrayOps, labels: Array, margins: Array) -> tuple[Array, Array]:
        """Unweighted gradients, (rows, outputs), and Hessians, which are never negative.

        Hessians are (rows, 1) if they are equal across outputs, else (rows, outputs).
        """

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        """Values or probabilities from margins."""
        return margins


class Metric(ABC):
    """A measure of predictions over the rows of all ranks, in the user's units."""

    name: str
    tasks: tuple[Task, ...]
    higher_is_better: bool = False

    @abstractmethod
    def __call__(self, rows: LabelledRows, predictions: Array) -> float:
        """`predictions` is (rows, outputs) float64, as `Objective.predict` gives it."""

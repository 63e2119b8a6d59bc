"""Training and predicting on a collection that lives on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from .collective import Collective
from .dtypes import HostArray
from .journal import Journal

T = TypeVar("T")


@dataclass(frozen=True)
class Oversight:
    """Who is told of a fit's progress: the estimator's `callbacks`, `verbose` and `checkpoint`.

    The caller's stays in its process. A launcher gives each rank one that reports to it.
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


@dataclass(frozen=True)
class Outcome:
    """What one rank ends with."""

    result: Any  #: goes to the caller
    part: Any = None  #: stays where it is; all ranks have one, or none has
    rows: HostArray | None = None  #: stays too, as this rank's run of rows of one array


class Assignment(ABC):
    """What every rank of a fit does. It can be pickled."""

    #: What each rank gets a share of.
    by: Literal["row", "column"]
    #: Whether the result depends on the number of ranks, so that no loss may change that number.
    keeps_size: bool
    #: Seconds to wait for another process.
    timeout: float | None

    @abstractmethod
    def run(
        self, ranks: Collective, n_threads: int, arguments: Mapping[str, Any], oversight: Oversight
    ) -> Outcome:
        """Train on this rank's share of the arguments of `fit`. It may never use the journal."""

    @abstractmethod
    def stop_after(self, progress: Any) -> None:
        """Make any later `run` end with the round that a callback was told of."""


class Parts(ABC):
    """The `Outcome.part` of each rank, which last as long as this does.

    A copy that is pickled into a task of `Launcher.predict` works there too.
    """

    @abstractmethod
    def map(self, function: Callable[[Any], T]) -> list[T]:
        """The result for every part in rank order, or a `CommunicationError` if one is lost."""


@dataclass(frozen=True)
class Outcomes:
    """Of all ranks, as the caller has them."""

    results: list[Any]
    parts: Parts | None
    rows: Any  #: a lazy array, or None


class Launcher(ABC):
    """Cuts a distributed collection, and runs a fit's assignment on each share."""

    @abstractmethod
    def fit(
        self, assignment: Assignment, arguments: Mapping[str, Any], oversight: Oversight
    ) -> Outcomes:
        """`arguments` are those of the estimator's `fit`, `X` and `y` included."""

    @abstractmethod
    def predict(
        self,
        estimator: Any,
        method: str,
        X: Any,
        arguments: Mapping[str, Any],
        parts: Parts | None = None,
    ) -> Any:
        """Apply a method of the fitted estimator to each share of `X`, lazily.

        `parts` are those that the estimator asks. They must last until the result is computed.
        """

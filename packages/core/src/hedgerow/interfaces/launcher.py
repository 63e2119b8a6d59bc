"""Training and predicting on a collection that lives on a cluster."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from .backend import TreeBackend
from .collective import Collective
from .dtypes import HostArray
from .journal import Journal

T = TypeVar("T")


@dataclass(frozen=True)
class FitObservers:
    """The estimator's `callbacks`, `verbose` displays and `checkpoint`, which follow a fit.

    The caller's stays in its process. A launcher gives each rank one that reports to it.
    """

    #: Each is called once for every round, before the next begins. A true result ends the fit.
    callbacks: Sequence[Callable[[Any], object]]
    #: Called like the callbacks, but they may miss rounds, and no rank waits for them.
    displays: Sequence[Callable[[Any], object]]
    journal: Journal | None


class Batches(ABC):
    """A table that is read a run of rows at a time, so that it need never be in memory at once.

    A launcher may give a rank one in place of any per-row argument. The core then bins the features
    batch by batch, and joins only what it must.
    """

    shape: tuple[int, ...]
    n_bytes: int  #: roughly what it takes when it is joined

    @abstractmethod
    def __iter__(self) -> Iterator[Any]:
        """Yield the runs of rows in order, each in a container that `fit` takes."""

    @abstractmethod
    def joined(self) -> Any:
        """Return all the rows in one container that `fit` takes."""


class DivisibleBatches(Batches):
    """Batches that any process can read, such as rows of files, for a launcher to share out."""

    @abstractmethod
    def part(self, rows: slice, columns: slice | list[str] | None) -> Batches:
        """Return some rows and columns. `columns` are positions, names, or None for all."""


@dataclass(frozen=True)
class ForScheduler:
    """A table of this process to pass as `X` in `fit`, to train on the cluster at `address`.

    It may be `DivisibleBatches`, as may the other per-row arguments that go with it.
    """

    table: Any
    address: str


@dataclass(frozen=True)
class Selection:
    """Some columns of a Spark frame, which the core passes to a launcher in place of a table.

    Two such frames cannot be matched by position, so the columns must not be taken out of theirs.
    """

    frame: Any
    columns: list[str]
    is_flat: bool = False  #: whether it is one column that stands for a 1-D argument

    def __deepcopy__(self, memo: object) -> "Selection":
        # A Spark frame never changes, and its session cannot be copied.
        return self

    @staticmethod
    def suits(X: Any) -> bool:
        """Return whether `X` is a Spark frame or a selection from one. pyspark is not imported."""
        frame_type = getattr(sys.modules.get("pyspark.sql"), "DataFrame", Selection)
        return isinstance(X, (frame_type, Selection))

    @staticmethod
    def of(X: Any) -> "Selection":
        """Return all the columns of a Spark frame, or a selection as it is."""
        return X if isinstance(X, Selection) else Selection(X, X.columns)


@dataclass(frozen=True)
class Outcome:
    """The output of a fit on one rank."""

    result: Any  #: returned to the caller
    part: Any = None  #: kept on the rank's worker; all ranks have one, or none has
    rows: HostArray | None = None  #: also kept there, as this rank's rows of one distributed array


@dataclass(frozen=True)
class ModelColumns:
    """The columns that a fitted model reads, so that a launcher need not move any other."""

    count: int
    names: Sequence[str] | None
    zoned: frozenset[str]  #: the names of those that held datetimes with a time zone


class Assignment(ABC):
    """The picklable training task that a launcher runs on every rank of a fit."""

    #: Whether the ranks divide the data by row or by column.
    by: Literal["row", "column"]
    #: Whether the result depends on the number of ranks, which a lost worker must then not change.
    keeps_size: bool
    #: Seconds to wait for another process.
    timeout: float | None
    #: How many workers to wait for before starting, and the only ones to use, by name or address.
    min_workers: int | None = None
    workers: Sequence[str | int] | None = None
    #: The columns of the model that is scored or continued, or None if there is no such model.
    model_columns: ModelColumns | None = None

    @abstractmethod
    def run(
        self,
        ranks: Collective,
        n_threads: int,
        arguments: Mapping[str, Any],
        observers: FitObservers,
    ) -> Outcome:
        """Train on this rank's share of the arguments of `fit`. It need not use the journal."""

    @abstractmethod
    def take_device(self, local_rank: int) -> TreeBackend:
        """Move this thread to the device of that `Collective.local_rank`; 0 keeps its present one.

        A launcher can use the back end that comes back to join a rank's share there.
        """

    @abstractmethod
    def stop_after(self, progress: Any) -> None:
        """Make any later `run` stop after the round of `progress`, as given to a callback."""


class Parts(ABC):
    """A handle to every rank's `Outcome.part`, which keeps them alive on the cluster.

    A copy that is pickled into a task of `Launcher.predict` works there too.
    """

    @abstractmethod
    def map(self, function: Callable[[Any], T]) -> list[T]:
        """Apply `function` to each part, in rank order. A lost one raises `CommunicationError`."""


@dataclass(frozen=True)
class Outcomes:
    """The outputs of a fit on all ranks, as the launcher returns them to the caller."""

    results: list[Any]
    parts: Parts | None
    rows: Any  #: every rank's `Outcome.rows` as one lazy array, or None


class Launcher(ABC):
    """Runs fits and predictions on a cluster, with a share of a distributed collection per rank."""

    #: Whether it can leave each rank's `Outcome.part` on the cluster.
    keeps_parts: bool = True

    @abstractmethod
    def fit(
        self, assignment: Assignment, arguments: Mapping[str, Any], observers: FitObservers
    ) -> Outcomes:
        """Run `assignment` on every rank. `arguments` are those of `fit`, with `X` and `y`."""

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
        The estimator's ``__hedgerow_take_device__`` is like `Assignment.take_device`, and its
        ``__hedgerow_columns__`` returns its `ModelColumns`. ``__hedgerow_predict_columns__`` is
        `predict_frame` for any table: it returns the predicted columns alone, as arrays by name.
        """

"""Sources of batches of rows, which can be read again from the start."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Final, NamedTuple, Self, TypeAlias

from hedgerow._data.inputs import is_arrow
from hedgerow._data.locations import require_pyarrow
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.stored import BATCH_CELLS
from hedgerow.interfaces import Batches, Collective, DataError

#: Whether a column of that name is needed. A source may give the others too.
Needed: TypeAlias = Callable[[str], bool]

#: A function's batch may be a tuple of `X` and then the first few of `GivenLabels`.
_LENGTHS: Final = range(2, 2 + len(GivenLabels._fields))


class Batch(NamedTuple):
    origin: str  #: its file or its number, for messages
    frame: Any
    labels: tuple[Any, ...] = ()  #: the first few of `GivenLabels`, if they came beside it


class Source(ABC):
    label = "the source"  #: for messages

    #: This rank's rows and the columns' names, where they are known before a pass.
    n_rows: int | None = None
    names: list[str] | None = None

    #: Where the rows lie, and something that changes whenever they do. Both are None for a source
    #: that only its values can tell from another.
    address: object = None
    stamp: object = None

    #: Whether all ranks read the same rows, of which each is to take some columns.
    is_common = False

    #: This rank's `y`, weights and margins, if they came whole. Every column is then a feature.
    labels: GivenLabels | None = None

    @abstractmethod
    def batches(self, needed: Needed) -> Iterator[Batch]: ...

    def share(self, ranks: Collective, by: str) -> Self:
        """This rank's part, by "row" or by "column". All ranks call it, with one kind of source."""
        return self


class Repeatable(Source):
    """A function that gives an iterator of frames or of pairs."""

    def __init__(self, start: Callable[[], Iterable[Any]], label: str) -> None:
        self._start, self.label = start, label

    def batches(self, needed: Needed) -> Iterator[Batch]:
        items = self._start()
        if hasattr(items, "shape") or not isinstance(items, Iterable):
            raise DataError(
                f"The source returned a {type(items).__name__}. It must return an iterator of "
                "frames or of (X, y) pairs, as a function with yield does."
            )
        for number, item in enumerate(items):
            frame, *labels = item if isinstance(item, tuple) and len(item) in _LENGTHS else (item,)
            if is_arrow(frame, "RecordBatch"):
                frame = require_pyarrow().Table.from_batches([frame])
            yield Batch(f"batch {number} of {self.label}", frame, tuple(labels))


class Launched(Source):
    """The share of a table that a launcher gave to this rank."""

    label, stamp = "the partitions", ()

    def __init__(self, features: Batches, labels: GivenLabels) -> None:
        self._features, self.labels, self.n_rows = features, labels, features.shape[0]

    def batches(self, needed: Needed) -> Iterator[Batch]:
        row = 0
        for table in self._features:
            yield Batch(f"the partition at row {row:,} of a worker's share", table)
            row += table.shape[0]


def batch_rows(n_columns: int) -> int:
    return min(max(BATCH_CELLS // max(n_columns, 1), 64), 2**18)


@contextmanager
def naming(origin: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In {origin}: {error}") from error

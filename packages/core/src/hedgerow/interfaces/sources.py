"""Sources of rows for `Dataset.scan` and `predict_batches`, which read them a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path
from typing import Any, Final, TypeAlias

from .collective import Collective

#: Whether a column of that name is needed. A source may give the others too.
Needed: TypeAlias = Callable[[str], bool]

#: For each argument of `fit` that has a value for each row, the field of `Roles` that names it.
ROLE_OF_ARGUMENT: Final = {
    "y": "target",
    "sample_weight": "weight",
    "base_margin": "base_margin",
    "qid": "qid",
    "groups": "groups",
    "timestamps": "timestamps",
}

#: About how many cells a batch should have.
BATCH_CELLS: Final = 2**22

_LABELS: Final = ("target", "time", "event")
_EXCLUSIVE: Final = (
    *combinations((*_LABELS, "weight", "qid", "drop"), 2),
    *product(_LABELS, ("groups", "timestamps", "base_margin")),
    ("categorical", "numeric"),
)


@dataclass(frozen=True)
class Roles:
    """The columns that the arguments or the command-line options of these names pick."""

    target: tuple[str, ...] = ()
    weight: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    qid: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    timestamps: tuple[str, ...] = ()
    base_margin: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that a model learns to predict."""
        return self.target + self.time + self.event

    def features_among(self, names: Iterable[str]) -> list[str]:
        """Return the names that no other role takes. The timestamps stay a feature."""
        taken = {*self.labels, *self.weight, *self.qid, *self.groups, *self.base_margin, *self.drop}
        return [name for name in names if name not in taken]

    def clash(self) -> tuple[str, str, str] | None:
        """Return a column and two roles that both name it, if it cannot have both."""
        for one, other in _EXCLUSIVE:
            if both := set(getattr(self, one)) & set(getattr(self, other)):
                return min(both), one, other
        return None


@dataclass(frozen=True)
class SourceRequest:
    """What a source is opened for, so that a reader of text can give each column its type."""

    roles: Roles
    #: The `Schema` of a model, or of the data set that ``like`` names. None in other training.
    schema: Any = None
    #: The `Targets` of the model that will predict. None in training.
    targets: Any = None
    #: In training, the names or positions of the features that the user declared categorical.
    categorical_features: tuple[str | int, ...] = ()
    #: In prediction, the columns to copy to the result.
    keep: tuple[str, ...] = ()
    #: Where working files go. None is the temporary folder.
    folder: Path | None = None


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a source."""

    origin: str  #: its file or its number, for messages
    frame: Any  #: any table that `fit` takes
    #: What came beside the frame, under the keys of `ROLE_OF_ARGUMENT`.
    labels: Mapping[str, Any] = field(default_factory=dict)
    #: The Arrow columns of `SourceRequest.keep`, if the source `applies_roles`.
    kept: Mapping[str, Any] = field(default_factory=dict)


class Source(ABC):
    """Rows that can be read in batches, again and again in the same order."""

    label = "the source"  #: for messages

    #: Whether the source has picked the columns of the request itself. Its frames then hold the
    #: features alone, and all other columns come beside them.
    applies_roles = False

    #: Where the rows lie, and something that changes whenever they do. Both are None for a source
    #: that only its values can tell from another.
    address: object = None
    stamp: object = None

    #: An identity and a name for each file, by which an evaluation set is kept apart from training.
    files: Mapping[object, str] = {}

    #: The texts that the source reads as missing values, for the model to remember.
    missing_markers: tuple[str, ...] = ()

    #: Whether all ranks read the same rows, of which each is to take some columns.
    is_common = False

    @property
    def date_orders(self) -> Mapping[str, str]:
        """By column, the order such as "dmy" in which the rows that were read spelled dates."""
        return {}

    @property
    def n_rows(self) -> int | None:
        """The most rows that this rank will get, if that is known before a pass."""
        return None

    @property
    def names(self) -> list[str] | None:
        """The names of the frames' columns, if they are known before a pass."""
        return None

    @abstractmethod
    def batches(self, needed: Needed) -> Iterator[Batch]:
        """Yield all the rows, from the first."""

    def share(self, ranks: Collective, by: str) -> "Source":
        """Return this rank's part, by "row" or by "column". All ranks call this together."""
        return self


def batch_rows(n_columns: int) -> int:
    """Return how many rows a batch of so many columns should have."""
    return min(max(BATCH_CELLS // max(n_columns, 1), 64), 2**18)

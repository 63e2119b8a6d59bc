"""Which columns of a batch are features, and which are labels, weights and their like."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Final, Self

from hedgerow._data import Table, as_table
from hedgerow._data.frames import FrameTable, SomeColumns
from hedgerow._data.inputs import read_table
from hedgerow._data.names import check_names, is_row_index, names_in, repeated
from hedgerow.interfaces import DataError, ParameterError

from .sources import Batch

#: By the argument of `scan`, what the same thing is called in `fit`.
ROLES: Final = {
    "target": "y",
    "weight": "sample_weight",
    "base_margin": "base_margin",
    "qid": "qid",
    "groups": "groups",
    "timestamps": "timestamps",
}
_OF_ONE_COLUMN: Final = ("qid", "groups", "timestamps")


@dataclass(frozen=True)
class Roles:
    named: dict[str, list[str]]  #: the columns of each argument that was given, `drop` included
    flat: frozenset[str]  #: the arguments that were one name, and not a list

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        named = {a: names_in(a, value) for a, value in arguments.items() if value is not None}
        for argument, names in named.items():
            if argument != "drop" and (
                not names or (argument in _OF_ONE_COLUMN and len(names) > 1)
            ):
                raise ParameterError(f"{argument} names {len(names)} columns.")
        # The column of the times is a feature like any other, which may be dropped.
        every = [name for argument in named if argument != "timestamps" for name in named[argument]]
        if (name := repeated(every)) is not None:
            users = " and ".join(argument for argument, own in named.items() if name in own)
            raise ParameterError(f"The column {name!r} is named twice, by {users}.")
        return cls(named, frozenset(a for a in named if isinstance(arguments[a], str)))

    @property
    def read(self) -> set[str]:
        """The columns that are read for a role."""
        return {name for argument in ROLES for name in self.named.get(argument, ())}

    def features_among(self, names: Iterable[str]) -> list[str]:
        taken = {name for role, own in self.named.items() if role != "timestamps" for name in own}
        return [name for name in names if name not in taken and not is_row_index(name)]

    def check(self, names: Collection[str] | None, arguments: Iterable[str]) -> None:
        """That a batch with these names has the columns of these arguments."""
        for argument in arguments:
            check_names(argument, self.named.get(argument, ()), names)

    def labels_of(self, batch: Batch, frame: Table) -> dict[str, tuple[Table, bool]]:
        """By role: its columns, and whether it is 1-D."""
        beside = zip(ROLES.values(), batch.labels, strict=False)
        found = {role: read_table(own, role) for role, own in beside if own is not None}
        self.check(frame.names, ROLES)
        for argument, role in ROLES.items():
            if argument in self.named and role in found:
                raise DataError(f"{argument} names a column, but the batch has its own {role}.")
            if argument in self.named:
                found[role] = select(frame, self.named[argument], role), argument in self.flat
        if "y" not in found:
            raise DataError("With target=None, each batch must be an (X, y) pair.")
        for role, (table, _) in found.items():
            if table.n_rows != frame.n_rows:
                raise DataError(f"X has {frame.n_rows:,} rows, and {role} has {table.n_rows:,}.")
        return found


def select(frame: Table, names: Sequence[str], role: str) -> Table:
    assert isinstance(frame, FrameTable)
    positions = {name: position for position, name in enumerate(frame.names or ())}
    return SomeColumns(frame, [positions[name] for name in names], role)


def frame_of(batch: Batch) -> Table:
    if hasattr(batch.frame, "__cuda_array_interface__"):
        raise DataError("A batch must be on the host. Only its bins go to the device.")
    return as_table(batch.frame)

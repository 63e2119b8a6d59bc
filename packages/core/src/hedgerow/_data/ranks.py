"""What the ranks tell each other about their tables, and the checks that the parts fit."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, Protocol, Self

from hedgerow.interfaces import DataError

from .columns import KIND_WORDS, ColumnKind, check_level_count
from .names import repeated
from .orders import Order
from .tables import column_label


class Surveyed(Protocol):
    """What a schema is made from: a `Table`, or a summary of all of a source's batches."""

    n_rows: int
    n_columns: int
    names: tuple[str, ...] | None

    def survey(self) -> tuple[list[ColumnKind], set[int]]: ...

    def levels(self, position: int) -> list[Any]: ...

    def orders(self, position: int) -> Set[Order]: ...

    def has_much_to_read(self, position: int) -> bool:
        """Return whether a column's texts have `ENOUGH_POINTS`. Its levels are then not needed."""


@dataclass(frozen=True)
class Outline:
    """A table without its values."""

    n_rows: int
    names: tuple[str, ...] | None
    kinds: list[ColumnKind]

    #: The columns whose own type makes them categorical.
    categorical: set[int]

    @classmethod
    def of(cls, table: Surveyed) -> Self:
        return cls(table.n_rows, table.names, *table.survey())


def stack_rows(parts: Sequence[Outline], role: str) -> Outline:
    """The outline of all rows, from each rank's. A rank with no rows has no say."""
    ranks = [rank for rank, part in enumerate(parts) if part.n_rows]
    if not ranks:
        raise DataError(f"{role} has 0 rows, and training needs at least one.")
    first = parts[ranks[0]]
    kinds = list(first.kinds)
    for rank in ranks[1:]:
        part = parts[rank]
        _check_same_columns(first, part, f"rank {ranks[0]}", f"rank {rank}", role)
        if part.kinds == kinds:
            continue
        for j, kind in enumerate(part.kinds):
            if kinds[j] == "empty":
                kinds[j] = kind
            elif kind not in ("empty", kinds[j]):
                other = next(r for r in ranks if parts[r].kinds[j] == kinds[j])
                raise DataError(
                    f"The ranks disagree on {column_label(first.names, j, role)}: it holds "
                    f"{KIND_WORDS[kinds[j]]} on rank {other} and {KIND_WORDS[kind]} on rank "
                    f"{rank}. Read every part with the same column types."
                )
    categorical = {j for part in parts for j in part.categorical}
    return Outline(sum(part.n_rows for part in parts), first.names, kinds, categorical)


def stack_columns(parts: Sequence[Outline]) -> Outline:
    """The outline of all columns of X, from each rank's."""
    # Some libraries forget the row count of a frame that has no columns.
    rows = {rank: part.n_rows for rank, part in enumerate(parts) if part.kinds or part.n_rows}
    if len(set(rows.values())) > 1:
        counts = ", ".join(f"{count} on rank {rank}" for rank, count in rows.items())
        raise DataError(
            f"Under column split every rank needs all rows of X, but the row counts are {counts}."
        )
    named = {part.names is not None: rank for rank, part in enumerate(parts) if part.kinds}
    if len(named) > 1:
        raise DataError(f"X has column names on rank {named[True]} but not on rank {named[False]}.")
    names = tuple(name for part in parts for name in part.names or ())
    if (name := repeated(names)) is not None:
        raise DataError(
            f"Column {name!r} of X is on several ranks. Under column split each rank passes only "
            "its own columns, as hedgerow.shard(X, rank, size, by='column') gives them."
        )
    kinds: list[ColumnKind] = []
    categorical: set[int] = set()
    for part in parts:
        categorical.update(len(kinds) + j for j in part.categorical)
        kinds += part.kinds
    whole = Outline(max(rows.values(), default=0), names or None, kinds, categorical)
    return stack_rows([whole], "X")


def pool_levels(parts: Iterable[Iterable[Any]], label: str) -> set[Any]:
    """The values that occur on any rank."""
    levels: set[Any] = set()
    for part in parts:
        levels.update(part)
        check_level_count(len(levels), label)
    return levels


def _check_same_columns(a: Outline, b: Outline, rank_a: str, rank_b: str, role: str) -> None:
    if len(a.kinds) != len(b.kinds):
        fault = f"has {len(a.kinds)} columns on {rank_a} and {len(b.kinds)} on {rank_b}"
    elif a.names == b.names:
        return
    elif a.names is None or b.names is None:
        fault = f"has column names on only one of {rank_a} and {rank_b}"
    else:
        x, y = next((x, y) for x, y in zip(a.names, b.names, strict=True) if x != y)
        fault = f"has the column {x!r} on {rank_a} where {rank_b} has {y!r}"
    raise DataError(
        f"{role} {fault}. Under row split every rank needs the same columns in the same order."
    )

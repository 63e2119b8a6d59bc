"""Which columns the flags name, and which of those flags go together."""

import math
from dataclasses import dataclass
from itertools import combinations, product
from typing import Final

from hedgerow._words import shown
from hedgerow.interfaces import DataError
from hedgerow_io.reading.names import find_columns

#: For each argument of `fit` that has a value for each row, the field of `Roles` that names it.
PER_ROW: Final = {
    "sample_weight": "weight",
    "base_margin": "base_margin",
    "qid": "qid",
    "groups": "groups",
    "timestamps": "timestamps",
}

_LABELS: Final = ("target", "time", "event")
_EXCLUSIVE: Final = (
    *combinations((*_LABELS, "qid", "weight", "drop"), 2),
    *product(_LABELS, ("groups", "timestamps", "base_margin")),
    ("categorical", "numeric"),
)


def flag_of(role: str) -> str:
    """Return the flag that fills this field of `Roles`."""
    return "--" + role.replace("_", "-")


@dataclass(frozen=True)
class Roles:
    """The columns named by the flags of these names."""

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
    base_margin: tuple[str, ...] = ()  #: or one number, as it was typed

    @property
    def labels(self) -> tuple[str, ...]:
        return self.target + self.time + self.event

    @property
    def not_features(self) -> set[str]:
        """The columns that the trees do not split on. The timestamps are not among them."""
        return {*self.labels, *self.weight, *self.qid, *self.groups, *self.base_margin, *self.drop}

    @property
    def constant_margin(self) -> float | None:
        """The margin of every row, if --base-margin is a number rather than columns."""
        try:
            (number,) = map(float, self.base_margin)
        except ValueError:
            return None
        return number if math.isfinite(number) else None

    def columns_of(self, role: str) -> tuple[str, ...]:
        """Return the names in this field, of which a constant margin has none."""
        is_number = role == "base_margin" and self.constant_margin is not None
        return () if is_number else getattr(self, role)

    def implied_task(self, task: str | None) -> str | None:
        """`task` is what --task or the objective says."""
        is_survival = bool(self.time or self.event or task == "survival")
        if is_survival and not (self.time and self.event and not self.target and not self.qid):
            raise DataError("Survival needs --time COL and --event COL, and no --target or --qid.")
        implied = "survival" if is_survival else "ranking" if self.qid else task
        if task not in (None, implied):
            raise DataError(f"--{'qid' if self.qid else 'time'} is for {implied}, not for {task}.")
        return implied

    def spelt_as(self, columns: list[str]) -> "Roles":
        """Return the roles with the names that a file with these columns has for them."""
        found = dict(vars(self))
        for role in filter(self.columns_of, vars(self)):
            names = find_columns(found[role], columns, flag_of(role))
            # Several outputs may have one column for their margin.
            found[role] = tuple(names if role == "base_margin" else dict.fromkeys(names))
        if self.constant_margin is not None and (typed := self.base_margin[0]) in columns:
            raise DataError(
                f"--base-margin {typed} could be the number or the column of that name. Write the "
                f"number in another way, such as {self.constant_margin:+}, or rename the column."
            )
        for one, other in _EXCLUSIVE:
            if both := set(found[one]) & set(found[other]):
                raise DataError(
                    f"{flag_of(one)} and {flag_of(other)} both name {shown(min(both))}."
                )
        return Roles(**found)

    def check_name_no_columns(self) -> None:
        """Raise if a flag names a column, which a LIBSVM file cannot have."""
        for role in filter(self.columns_of, vars(self)):
            raise DataError(f"LIBSVM has its label first and no names. Leave out {flag_of(role)}.")

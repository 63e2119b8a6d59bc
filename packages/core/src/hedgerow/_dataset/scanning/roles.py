"""Checking the `Roles` that a scan was given, and taking a batch's columns apart by them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hedgerow._data import Table
from hedgerow._data.frames import FrameTable, SomeColumns
from hedgerow._data.inputs import read_table
from hedgerow._data.names import check_names, names_in, repeated
from hedgerow.interfaces import Batch, DataError, ParameterError, Roles
from hedgerow.interfaces.sources import ROLE_OF_ARGUMENT


def roles_from(arguments: Mapping[str, Any]) -> Roles:
    """Return the roles that these arguments of `Dataset.scan` give, or raise if they are wrong."""
    named = {role: names_in(role, own) for role, own in arguments.items() if own is not None}
    for role, names in named.items():
        takes_one = role in ("qid", "groups", "timestamps")
        if role != "drop" and (not names or (takes_one and len(names) > 1)):
            raise ParameterError(f"{role} names {len(names)} columns.")
        if (name := repeated(names)) is not None:
            raise ParameterError(f"The column {name!r} is named twice, by {role}.")
    roles = Roles(**{role: tuple(names) for role, names in named.items()})
    if clash := roles.clash():
        raise ParameterError("The column {!r} is named twice, by {} and {}.".format(*clash))
    return roles


def check_roles(roles: Roles, names: Collection[str] | None) -> None:
    """Raise if a batch with these names lacks a column that has a role."""
    for role, wanted in vars(roles).items():
        check_names(role, wanted, names)


def labels_of(
    batch: Batch, frame: Table, roles: Roles, is_flat: bool
) -> dict[str, tuple[Table, bool]]:
    """Return the columns for each argument of `fit` but `X`, and whether they count as 1-D.

    `is_flat` says that a target of one column does.
    """
    found = {name: read_table(own, name) for name, own in batch.labels.items() if own is not None}
    for argument, role in ROLE_OF_ARGUMENT.items():
        if names := getattr(roles, role):
            check_names(role, names, frame.names)
            if argument in found:
                raise DataError(f"{role} names a column, but the batch has its own {argument}.")
            found[argument] = select(frame, names, argument), role != "target" and len(names) == 1
    if "y" not in found:
        raise DataError("With target=None, each batch must be an (X, y) pair.")
    if is_flat and found["y"][0].n_columns == 1:
        found["y"] = found["y"][0], True
    for argument, (table, _) in found.items():
        if table.n_rows != frame.n_rows:
            raise DataError(f"X has {frame.n_rows:,} rows, and {argument} has {table.n_rows:,}.")
    return found


def select(frame: Table, names: Sequence[str], role: str) -> Table:
    """Return these columns of a frame. Errors call them by `role`, such as "y"."""
    assert isinstance(frame, FrameTable)
    positions = {name: position for position, name in enumerate(frame.names or ())}
    return SomeColumns(frame, [positions[name] for name in names], role)

"""Finds the columns of `Roles` in a file."""

import math

from hedgerow.interfaces import DataError, Roles
from hedgerow.toolkit import shown
from hedgerow_io.messages import ON_COMMAND_LINE, option
from hedgerow_io.reading.names import find_columns


def constant_margin(roles: Roles) -> float | None:
    """Return the margin of every row, if --base-margin is a number rather than columns."""
    try:
        (number,) = map(float, roles.base_margin)
    except ValueError:
        return None
    # In Python a text is always a name.
    return number if math.isfinite(number) and ON_COMMAND_LINE.get() else None


def columns_by_role(roles: Roles) -> dict[str, tuple[str, ...]]:
    """Return the roles that name columns, which a constant margin does not."""
    named = {role: names for role, names in vars(roles).items() if names}
    if constant_margin(roles) is not None:
        del named["base_margin"]
    return named


def spelt_as(roles: Roles, columns: list[str]) -> Roles:
    """Return the roles with the names that a file with these columns has for them."""
    found = dict(vars(roles))
    for role, given in columns_by_role(roles).items():
        names = find_columns(given, columns, option(role))
        # Several outputs may have one column for their margin.
        found[role] = tuple(names if role == "base_margin" else dict.fromkeys(names))
    if (number := constant_margin(roles)) is not None and roles.base_margin[0] in columns:
        raise DataError(
            f"--base-margin {roles.base_margin[0]} could be the number or the column of that name. "
            f"Write the number in another way, such as {number:+}, or rename the column."
        )
    spelt = Roles(**found)
    if clash := spelt.clash():
        name, one, other = clash
        raise DataError(f"{option(one)} and {option(other)} both name {shown(name)}.")
    return spelt

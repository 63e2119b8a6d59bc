"""The order of categories that a column's type declares, such as that of credit grades."""

from collections.abc import Iterable, Set
from typing import Any, Final, TypeAlias

from .values import read_value

#: Categories from the lowest to the highest, whether or not a row holds them.
Order: TypeAlias = tuple[Any, ...]

#: What a part of a column declares if its values have no order.
UNORDERED: Final[Set[Order]] = frozenset({()})


def read_order(categories: list[Any], label: str) -> Order:
    """Return declared categories as the plain texts or numbers that a column's cells become."""
    if set(map(type, categories)) != {str}:
        cells = (read_value(own, label) for own in categories)
        categories = [value for kind, value in cells if kind != "empty"]
    return tuple(dict.fromkeys(categories))


def common_order(parts: Iterable[Set[Order]]) -> Order:
    """Return the one order that a column's batches and ranks declare, or an empty one.

    Some may leave categories out, as the dictionaries of Arrow's chunks do.
    """
    orders = set[Order]().union(*parts)
    longest = max(orders, key=len, default=())
    for order in orders:
        rest = iter(longest)
        if not (order and all(category in rest for category in order)):
            return ()
    return longest

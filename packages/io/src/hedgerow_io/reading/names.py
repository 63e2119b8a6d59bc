"""Finds a file's columns by the names that a user typed or a model stored."""

from collections.abc import Sequence

from hedgerow.interfaces import DataError
from hedgerow.toolkit import listed, nearest, shown
from hedgerow.toolkit.data import folded
from hedgerow.toolkit.models import with_underscores
from hedgerow_io.messages import option, suggestion
from hedgerow_io.reading.text import grouped


def name_key(name: str) -> str:
    """Return what the spellings of a column's name have in common."""
    return with_underscores(folded(name))


def find_columns(names: Sequence[str], columns: Sequence[str], asker: str) -> list[str]:
    """Return the file's column for each name: an exact match, or else its only other spelling."""
    found = {name: name for name in set(names) & set(columns)}
    unclaimed = [column for column in columns if column not in found]
    alike = grouped(unclaimed, name_key)
    for name in names:
        if name not in found and len(alike.get(name_key(name), ())) == 1:
            found[name] = alike.pop(name_key(name))[0]
    if absent := [name for name in names if name not in found]:
        others = f" Also absent: {listed(absent[1:])}." if absent[1:] else ""
        hint = f" If the fields were not parted, pass {option('separator')}." * (len(columns) == 1)
        # A column that already matches another name is not suggested for this one.
        guesses = unclaimed if nearest(absent[0], unclaimed) else columns
        raise DataError(
            f"There is no column {shown(absent[0])}, which {asker} names. "
            f"{suggestion(absent[0], guesses)}{others}{hint}"
        )
    return [found[name] for name in names]

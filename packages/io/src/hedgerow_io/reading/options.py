"""The options that say how to read a data file, from the command line or from `Files`."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Final, Self

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import listed, shown
from hedgerow.toolkit.data import folded
from hedgerow_io.messages import option, suggestion
from hedgerow_io.reading.dates import DATE_ORDERS

CHOICES: Final[dict[str, list[Any]]] = {
    "format": ["csv", "parquet", "feather", "json", "libsvm"],
    "decimal": [".", ","],
    "date_order": list(DATE_ORDERS),
    "spellings": ["merge", "keep"],
    "shift_index": [-1, 0, 1],
}


@dataclass(frozen=True)
class ReadOptions:
    """One field for each reading option. None means that it is detected from the file."""

    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    skip: int | None = None
    skip_footer: int | None = None
    no_header: bool = False
    names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    spellings: str | None = None
    shift_index: int | None = None
    keep: tuple[str, ...] = ()  #: columns that `missing` leaves alone, since they go to the output
    cache: Path | None = None  #: also the folder for working files

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise self._fault(name, f"one of {listed(choices)}")
        for name in ("skip", "skip_footer"):
            if (count := getattr(self, name)) is not None and (type(count) is not int or count < 0):
                raise self._fault(name, "a number of lines")
        mark = self.separator
        if mark is not None and (type(mark) is not str or len(mark) != 1 or mark in '"\r\n'):
            raise self._fault("separator", "one character other than a quote")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, TypeError):
            raise self._fault("encoding", "a text encoding, such as cp1252") from None

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Return the options of `Files`, where one value may stand for a list of them."""
        known = [own.name for own in fields(cls) if own.name not in ("keep", "cache")]
        for name in keywords.keys() - set(known):
            raise ParameterError(f"Files has no option {shown(name)}. {suggestion(name, known)}")
        lists = {name: texts_of(keywords.get(name, ())) for name in ("names", "missing")}
        return cls(**{**keywords, **lists})

    def keeps(self, column: str) -> bool:
        """Return whether the column is to be copied to the predictions."""
        return any(folded(column) == folded(name) for name in self.keep)

    def _fault(self, name: str, wanted: str) -> ParameterError:
        return ParameterError(f"{option(name)} takes {wanted}, not {shown(getattr(self, name))}.")


def texts_of(value: Any) -> tuple[str, ...]:
    """Return one value, or each of several, as text."""
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return tuple(map(str, [value] if is_one else value))

"""The command-line options that say how to read a data file."""

from dataclasses import dataclass
from pathlib import Path

from hedgerow_io.reading.text import fold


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

    def keeps(self, column: str) -> bool:
        return fold(column) in map(fold, self.keep)

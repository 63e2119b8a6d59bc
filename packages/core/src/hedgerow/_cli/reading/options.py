"""What the user can say about a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of that name. None leaves it to the file."""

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

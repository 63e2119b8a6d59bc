"""Rendering tables as plain text, and templates as HTML."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Final, Self

from hedgerow.toolkit import quantity

from .words import percent, shortened

if TYPE_CHECKING:
    from jinja2 import Environment

_BAR_LETTERS: Final = 20


@dataclass(frozen=True)
class Section:
    """A titled table. A float cell is a share from 0 to 1, drawn with a bar."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    note: str = ""


class Description(str):
    """A string that shows without quotes at a prompt, and as HTML in a notebook."""

    _sections: Sequence[Section]

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join(map(_text, sections)))
        report._sections = sections
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return rendered("description.html", sections=self._sections)


def rendered(template: str, **values: Any) -> str:
    """Return one of the package's HTML templates, filled with these values as escaped text."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> "Environment":
    # The command line prints tables as text, and should not wait for this import.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("hedgerow_explain"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=percent, quantity=quantity, shortened=shortened)
    return templates


def _text(section: Section) -> str:
    rows = [list(map(_text_cell, row)) for row in (section.header, *section.rows) if row]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        for row in rows
    ]
    return "\n".join(
        [section.title, *(f"  {line}".rstrip() for line in (*lines, section.note) if line)]
    )


def _text_cell(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return f"{percent(cell):>6} {'#' * round(cell * _BAR_LETTERS)}"


def _width(text: str) -> int:
    """Return a text's width in a terminal: two cells for an ideograph, none for an accent."""
    letters = [letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me")]
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)

"""Rendering a report's tables as plain text and as HTML."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Final, Self

from .words import percent

_BAR_LETTERS: Final = 20


@dataclass(frozen=True)
class Section:
    """A titled table in a report. A float cell is a share from 0 to 1, drawn with a bar."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    note: str = ""


class Report(str):
    """A string that shows without quotes at a prompt, and as HTML in a notebook."""

    _html: str

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join(map(_text, sections)))
        # The classes keep MathJax 2 and 3 from reading a name with dollar signs as a formula.
        body = "".join(map(_html, sections))
        report._html = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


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


def _html(section: Section) -> str:
    header = f"<thead>{_html_row('th', section.header)}</thead>" if section.header else ""
    body = "".join(_html_row("td", row) for row in section.rows)
    return (
        f"<h4>{escape(section.title)}</h4>"
        + (f'<table style="margin-left:0">{header}<tbody>{body}</tbody></table>' if body else "")
        + (f"<p>{escape(section.note)}</p>" if section.note else "")
    )


def _html_row(tag: str, row: Sequence[str | float]) -> str:
    cells = (f'<{tag} style="text-align:left">{_html_cell(cell)}</{tag}>' for cell in row)
    return f"<tr>{''.join(cells)}</tr>"


def _html_cell(cell: str | float) -> str:
    if isinstance(cell, str):
        return escape(cell)
    bar = f"linear-gradient(to right,#4c9a6a80 {cell:.1%},transparent {cell:.1%})"
    return f'<div style="width:12em;background:{bar}">{escape(percent(cell))}</div>'

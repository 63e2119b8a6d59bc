"""The tables of other libraries' settings. ``python tests/foreign_tables.py`` rewrites them."""

import re
from collections import defaultdict

from hedgerow_interop.foreign.settings import BY_NAME, TITLES
from pages import ROOT

_TABLE = re.compile(r"^\| \w+'s setting \|.*?\n\n", re.DOTALL | re.MULTILINE)


def page_of(library):
    return ROOT / f"docs/from-{library}.md"


def table_of(library):
    """Settings with the same advice share a row. One that keeps its only name is left out."""
    rows = defaultdict(list)
    for setting in dict.fromkeys(BY_NAME[library].values()):
        names = [f"`{name}`" for name in setting.names if f"`{name}`" != setting.ours]
        ours = setting.becomes(object())
        start = "No counterpart. " if ours is None else "Leave it out. " * (ours == {})
        rows[setting.ours or start + setting.note] += names
    lines = [f"| {', '.join(names)} | {advice} |\n" for advice, names in rows.items() if names]
    return f"| {TITLES[library]}'s setting | In Hedgerow |\n|---|---|\n{''.join(lines)}\n"


def up_to_date(library):
    text, count = _TABLE.subn(lambda _: table_of(library), page_of(library).read_text())
    assert count == 1
    return text


if __name__ == "__main__":
    for library in BY_NAME:
        page_of(library).write_text(up_to_date(library))

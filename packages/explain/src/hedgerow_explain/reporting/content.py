"""What a report is made of."""

from dataclasses import dataclass, field

from hedgerow_explain.layout import Section


@dataclass(frozen=True)
class Picture:
    """A plot, with the words that say how to read it."""

    title: str
    address: str  #: a data URL that holds the whole image
    note: str = ""


@dataclass
class Chapter:
    """A part of the page, which shows its text, then its pictures and then its tables."""

    title: str
    text: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Section] = field(default_factory=list)
    #: What it found suspect, in sentences. The verdict lists them.
    doubts: list[str] = field(default_factory=list)

"""Parsing a LightGBM file into its header, the lines of its trees, and what follows them."""

import json
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Flags, HostArray, Sums

_VERSIONS: Final = (b"v2", b"v3", b"v4")

#: What follows the trees. The last line is Python's, and files from other languages lack it.
_END: Final = re.compile(rb"\n(end of parameters|end of parser|pandas_categorical:(.*))\Z")

#: A tree takes about 20 lines, and the header about 10.
_MOST_LINES: Final = 100


@dataclass(frozen=True)
class Document:
    """The parts of a file. Methods raise `ValueError` for a line that is absent or malformed."""

    header: dict[bytes, bytes]
    trees: list[dict[bytes, bytes]]
    settings: bytes  #: the text after the trees, which has the parameters of training
    pandas_categorical: Any  #: as JSON gives it, or None

    def words(self, key: str, count: int | None = None) -> list[str]:
        """Return the words of one of the header's lines."""
        if (line := self.header.get(key.encode())) is None:
            raise ValueError(f"it has no {key}")
        if count not in (None, found := line.count(b" ") + 1):
            raise ValueError(f"{key} has {found:,} entries where {count:,} are needed")
        try:
            return line.decode().split(" ")
        except UnicodeDecodeError:
            raise ValueError(f"{key} is not UTF-8") from None

    def count(self, key: str) -> int:
        """Return the whole number on one of the header's lines."""
        (word,) = self.words(key, 1)
        if not re.fullmatch("[0-9]{1,10}", word):
            raise ValueError(f"{key} is {word!r:.40}, not a count")
        return int(word)

    def setting(self, name: str) -> str | None:
        """Return the text of a parameter of training, if the file records it."""
        found = re.search(rb"\n\[%b: (.*)\]\n" % name.encode(), self.settings)
        return found and found[1].decode(errors="replace")

    def numbers(self, key: str, dtype: type, counts: Sums | int = 1) -> HostArray:
        """Return the numbers on this line of all trees, end to end. Each tree must have its count.

        The counts are compared with the text before any memory is taken for them.
        """
        counts, name = np.broadcast_to(counts, len(self.trees)), key.encode()
        lines = [tree.get(name, b"") for tree in self.trees]
        found = np.array([line.count(b" ") + 1 if line else 0 for line in lines])
        if (wrong := np.flatnonzero(found != counts)).size:
            at = wrong[0]
            raise ValueError(
                f"{key} of tree {at} has {found[at]:,} entries where {counts[at]:,} are needed"
            )
        try:
            return _parsed(b" ".join(filter(None, lines)), dtype)
        except ValueError:
            kind = "number" if dtype is float else "whole number in range"
            raise ValueError(f"a tree's {key} has an entry that is not a {kind}") from None


def refuse_trees(are_faulty: Flags, trees: Sums, fault: str) -> None:
    """Raise `ValueError` if any entry is faulty. `trees` has the number of each entry's tree."""
    if are_faulty.any():
        raise ValueError(f"tree {trees[are_faulty.argmax()]} {fault}")


def parse(content: bytes) -> Document:
    """Split a file into its parts, and check that none is missing."""
    content = content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").strip()
    if not content.startswith(b"tree\n"):
        raise ValueError("it does not start with the line 'tree', as a file from save_model does")
    body, has_end, settings = content.partition(b"\nend of trees\n")
    if not has_end:
        raise ValueError("it is truncated: the line 'end of trees' is missing")
    # A file that has lost its end may have lost the names of its categories with it.
    if not (end := _END.match(settings, max(settings.rfind(b"\n"), 0))):
        raise ValueError("it is truncated, or has other text, after its trees")
    head, *texts = body.split(b"\nTree=")
    header = _lines(head)
    if (version := header.get(b"version", b"")) not in _VERSIONS:
        raise NotImplementedError(f"the format version {version.decode(errors='replace')!r:.20}")
    if not texts:
        raise ValueError("it has no trees")
    _check_sizes(header, texts)
    categories = None if end[2] is None else _json(end[2])
    return Document(header, list(map(_lines, texts)), settings, categories)


def _lines(text: bytes) -> dict[bytes, bytes]:
    """Return the value on each line by its key. A line without an equals sign has an empty one."""
    lines = text.strip(b"\n").split(b"\n", _MOST_LINES)
    values = dict(line.partition(b"=")[::2] for line in lines)
    if len(values) < len(lines) or len(lines) > _MOST_LINES:
        raise ValueError("its header or one of its trees has a line twice, or too many lines")
    return values


def _check_sizes(header: dict[bytes, bytes], texts: list[bytes]) -> None:
    """Raise if the trees are not those that were saved. LightGBM too needs their sizes to hold."""
    if (line := header.get(b"tree_sizes")) is not None:
        if (count := line.count(b" ") + 1) != len(texts):
            raise ValueError(f"tree_sizes lists {count:,} trees, and there are {len(texts):,}")
        for at, (size, text) in enumerate(zip(line.split(b" "), texts, strict=True)):
            if size != b"%d" % (len(text) + len(b"\nTree=")):
                raise ValueError(
                    f"tree {at} does not have the length that tree_sizes gives. If you edited it "
                    "on purpose, delete that line"
                )
    for at, text in enumerate(texts):
        if not text.startswith(b"%d\n" % at):
            raise ValueError(f"tree {at} has another number: one is missing or out of order")


def _json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("its pandas_categorical is truncated or damaged") from None


def _parsed(text: bytes, dtype: type) -> HostArray:
    if not text:
        return np.zeros(0, dtype)
    if b"\r" in text:
        raise ValueError("NumPy would take this for the end of a line")
    return np.loadtxt([text.decode("ascii")], dtype, comments=None, delimiter=" ", ndmin=1)

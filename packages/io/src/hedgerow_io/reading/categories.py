"""Matches the values in a file to the categories or classes that a model knows."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow._words import shown
from hedgerow_io.messages import note
from hedgerow_io.reading import text


def match_texts(column: pa.ChunkedArray, known: Sequence[str]) -> pa.ChunkedArray:
    """The column as text, with other spellings of one `known` category replaced by that one.

    A word such as NA is missing, unless it is a known category.
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    exact = set(known)
    alike = text.grouped(known, _key)

    def match(value: object) -> str | None:
        if value != value:
            return None
        spelt = str(value)
        candidates = alike.get(_key(spelt), ())
        if not candidates and spelt.lower() in text.MISSING_MARKERS:
            return None
        return candidates[0] if spelt not in exact and len(candidates) == 1 else spelt

    return text.mapped(column, match, pa.string())


def note_unseen(
    name: str, column: pa.ChunkedArray, read: pa.ChunkedArray, known: Sequence[object]
) -> None:
    """Report categories not seen in training: as missing values they could hide a misreading."""
    if pa.types.is_boolean(read.type):
        read = read.cast(pa.int8())
    absent = pc.is_null(column, nan_is_null=True)
    unseen = pc.invert(pc.or_(absent, pc.is_in(read, pa.array(known))))
    if count := pc.sum(unseen).as_py():
        note(
            f"Column {shown(name)}: {count:,} of {len(column):,} values were not seen in training, "
            f"such as {text.first_where(column, unseen)}."
        )


def _key(value: str) -> str | int:
    """A matching key: equal for Oslo and OSLO, and for 01234 and a spreadsheet's 1234 or 1234.0."""
    folded = text.fold(value)
    digits = folded.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 19 else folded

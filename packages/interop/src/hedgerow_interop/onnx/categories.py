"""Finding the codes of categories in a graph, by the rules of `Feature.encode`."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Final

import numpy as np

from hedgerow.interfaces import ExportError
from hedgerow.toolkit.encoding import PADDING
from hedgerow.toolkit.models import Feature

from .characters import (
    BLOCK_TEXTS,
    Alphabet,
    Characters,
    Hasher,
    changeable_characters,
    characters_of,
    is_syllable,
    with_their_parts,
)
from .graph import Value

#: A tensor of strings has no null. This text stands for one, and so does an empty text wherever
#: that is no category.
MISSING_TEXT: Final = "\N{SYMBOL FOR NULL}"

_UNKNOWN, _MISSING = -1, -2

#: A longer category is only found as it was spelled in training, since hashes weaken with length.
_LONGEST_KEY: Final = 2**16 - 1


def missing_texts(column: Feature) -> list[str]:
    """Return the texts that mean a missing value in a column."""
    return [own for own in ("", MISSING_TEXT) if np.isnan(column.position_of_text(own))]


def number_codes(numbers: Value, column: Feature, is_strict: bool) -> Value:
    """Return the codes of numbers or times, or NaN. If `is_strict`, an unknown one is an error."""
    if lost := [own for own in column.categories if abs(own) > 2**53 and not _is_float(own)]:
        raise ExportError(
            f"The graph takes numbers as float64, which cannot hold the category {lost[0]} of "
            f"column {numbers.name!r}. Convert that column to text and train again."
        )
    # A fraction such as 0.1 is the same category if it was float32 either in training or here.
    fractions = column.fractions_in_float32 if column.kind == "number" else {}
    sought = numbers
    if column.truncates_codes:  # Its categories are never negative.
        sought = np.floor(np.abs(numbers)).where(numbers > -1, numbers)
    codes = sought.looked_up(fractions | column.positions)
    if narrow := {key: code for key, code in fractions.items() if key == column.categories[code]}:
        rounded = numbers.astype(np.float32).astype(np.float64)
        codes = codes.where(codes >= 0, rounded.looked_up(narrow))
    if is_strict:
        codes = _if_known(codes, codes.unless(np.isnan(numbers), _MISSING), numbers.name)
    return codes.astype(np.float64).where(codes >= 0, np.nan)


def _is_float(number: float) -> bool:
    try:
        return float(number) == number
    except OverflowError:
        return False


def text_codes(texts: Sequence[Value], columns: Sequence[Feature], is_strict: bool) -> list[Value]:
    """Return the codes of each column's texts, or NaN. `is_strict` is as for `number_codes`."""
    if not texts:
        return []
    graph, exact = texts[0].graph, []
    for own, column in zip(texts, columns, strict=True):
        exact.append(
            own.looked_up(column.positions | dict.fromkeys(missing_texts(column), _MISSING))
        )
    # All columns go on together, so that the file holds the rules of spelling once.
    codes = graph.concat(exact)
    is_unknown = codes.equals(_UNKNOWN)

    def respelled() -> list[Value]:
        places = is_unknown.nonzero()
        found = _codes_by_key(graph.concat(texts)[places], places / texts[0].length(), columns)
        return [codes.scattered(places, found)]

    (codes,) = graph.if_any(is_unknown, respelled, [codes])
    by_column = codes.reshape(len(texts), -1)
    for at, (own, column) in enumerate(zip(texts, columns, strict=True)):
        if is_strict and not column.is_open:
            by_column = _if_known(by_column, by_column[at], own.name)
    by_column = by_column.astype(np.float64).where(by_column >= 0, np.nan)
    return [by_column[at] for at in range(len(texts))]


def _if_known(value: Value, codes: Value, name: str) -> Value:
    """Return the value, in a way that stops the run if one of a column's codes is unknown."""
    message = f"Column {name!r} has a category that training did not see"
    return value.graph.refusing(value, codes.equals(_UNKNOWN), message)


def _codes_by_key(texts: Value, positions: Value, columns: Sequence[Feature]) -> Value:
    """Return the code that each text is a spelling of, in the column at its position."""
    graph = texts.graph
    keys = [
        (at, key, code)
        for at, column in enumerate(columns)
        for key, code in column.positions_by_key.items()
        if len(key) <= _LONGEST_KEY
    ]
    alphabet = Alphabet(graph, _telling_characters(set().union(*(key for _, key, _ in keys))))
    hasher = Hasher(len(alphabet), max([1, *(len(key) for _, key, _ in keys)]))
    hashes = hasher.of([[alphabet[own] for own in key] for _, key, _ in keys])

    def hash_keys(block: Value) -> Value:
        text = characters_of(block)
        text = alphabet.normalized(text._replace(items=alphabet.numbered(text.items)), "NFKC")
        text = alphabet.replaced(text, str.casefold)
        return hasher.of_spans(text.items, text.owners, *_key_spans(text, alphabet))

    found = graph.in_blocks(texts, BLOCK_TEXTS, hash_keys, 1)[:, 0]
    # Adding a column's position sets its keys apart from the same keys of another.
    codes = {own + at: code for own, (at, _, code) in zip(hashes, keys, strict=True)}
    return (found + positions).where(found >= 0, -1).looked_up(codes)


def _telling_characters(in_keys: set[str]) -> set[str]:
    """Return the characters that a text may have if its key has only these."""
    found = with_their_parts({*in_keys, *PADDING, *".0"}, "NFKD")
    parts = _folded_parts()
    return with_their_parts(found | {own for own in parts if parts[own] <= found}, "NFKD")


@cache
def _folded_parts() -> dict[str, set[str]]:
    """Return the simplest characters that each changeable one comes to when it is folded.

    Korean syllables are too many, and one can only match if it is in a key.
    """
    return {
        own: set(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", own).casefold()))
        for own in changeable_characters()
        if not is_syllable(own)
    }


def _key_spans(text: Characters, alphabet: Alphabet) -> tuple[Value, Value]:
    """Return where each folded text's key starts and stops, as the core's `_spelling_key` has it.

    It has no padding and no final full stop. Of a whole number, it has no ".0" or leading zeros.
    """
    items, owners = text
    places, point, zero = items.positions(), alphabet["."], alphabet["0"]
    is_solid = ~alphabet.tested(items, lambda own: own and own in PADDING)
    stops = (text.starts() + 1).scattered(owners[is_solid], places[is_solid] + 1, "max")
    starts = stops.scattered(owners[is_solid], places[is_solid], "min")
    stops -= items[stops - 1].equals(point) & (stops - starts > 1)

    has_suffix = items[stops - 2].equals(point) & items[stops - 1].equals(zero)
    ends = stops - 2 * (has_suffix & (stops - starts > 2))
    n_others = (~alphabet.tested(items, str.isdecimal)).cumsum()
    is_number = (ends > starts) & n_others[ends - 1].equals(n_others[starts - 1])
    is_figure = is_solid & ~items.equals(zero)
    first_figures = (ends - 1).scattered(owners[is_figure], places[is_figure], "min")
    return first_figures.where(is_number, starts), ends.where(is_number, stops)

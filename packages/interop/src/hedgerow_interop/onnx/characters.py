"""Texts as vectors of numbered characters, with Unicode's normal forms and hashes of their parts.

ONNX has no operator for normal forms, and the one for letter case depends on the machine's locale.
So the graph does both from tables, which hold only the characters that can matter to the model.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from hashlib import shake_128
from typing import Final, Literal, NamedTuple
from unicodedata import combining, normalize

import numpy as np

from hedgerow.interfaces import HostArray

from .graph import TEXT, Graph, Value

#: Texts are worked on this many at a time.
BLOCK_TEXTS: Final = 256

#: The tokenizer pads its results to the longest, so texts are first cut into pieces of this length.
_PIECE: Final = 64

#: No character is composed of a base and more marks than this.
_MOST_MARKS: Final = 3

#: The Korean letters that may end a syllable.
FINAL_LETTERS: Final = "".join(map(chr, range(0x11A8, 0x11C3)))

#: No later character has a case or a decomposition, combines with others, or is a digit.
_LAST_SPECIAL: Final = 0x2FFFF


class Characters(NamedTuple):
    """Texts end to end. Each begins with an added space, so none is empty or joins another."""

    items: Value  #: each character, or its number in an `Alphabet`
    owners: Value  #: the position of its text

    def kept(self, mask: Value) -> "Characters":
        return Characters(self.items[mask], self.owners[mask])

    def starts(self) -> Value:
        """Return where each text starts."""
        return (self.owners > self.owners.shifted(-1, -1)).nonzero()


def characters_of(texts: Value) -> Characters:
    """Cut a vector of one or more texts into their characters."""
    spaced = texts.graph.constant(" ", TEXT).apply("StringConcat", texts)
    pieces = _found(tokens(spaced, f"(?s).{{1,{_PIECE}}}"), texts.positions())
    return _found(tokens(pieces.items, "."), pieces.owners)


def _found(padded: Value, owners: Value) -> Characters:
    """Return the tokens of a matrix without its padding, each with the owner of its row."""
    is_token = ~padded.equals("").reshape(-1)
    spread = owners[:, None].apply("Expand", padded.apply("Shape", dtype=np.int64))
    return Characters(padded.reshape(-1), spread.reshape(-1)).kept(is_token)


def tokens(texts: Value, pattern: str) -> Value:
    """Return the matches of a pattern along a new last axis, which is padded with empty texts.

    Of the matches that start at one place the longest is taken. "." gives all characters.
    """
    return texts.apply("Tokenizer", tokenexp=pattern, mark=0, mincharnum=1, pad_value="")


def matches(texts: Value, pattern: str) -> Value:
    """Return whether each text as a whole matches a pattern."""
    return texts.apply("RegexFullMatch", pattern=pattern, dtype=bool)


@cache
def characters_where(test: Callable[[str], object]) -> str:
    """Return those characters that pass a test, of all that Unicode gives any special part."""
    return "".join(filter(test, map(chr, range(_LAST_SPECIAL + 1))))


@cache
def changeable_characters() -> str:
    """Return the characters that a normal form or a change of case replaces, or that are marks."""
    return characters_where(
        lambda own: (
            normalize("NFKD", own.casefold().lower()) != own or own.lower() != own or combining(own)
        )
    )


def is_syllable(entry: str) -> bool:
    """Return whether it is one of the 11,172 Korean syllables, which are composed of letters."""
    return "\uac00" <= entry <= "\ud7a3"


def with_their_parts(characters: Iterable[str], form: Literal["NFD", "NFKD"]) -> set[str]:
    """Return the characters, their parts, and all that those become while they are composed."""
    found = set(characters)
    for parts in [normalize(form, own) for own in found]:
        found.update(parts)
        for stop in range(2, len(parts)):
            found.update(normalize("NFC", parts[:stop]))
    return found


class Alphabet:
    """Numbers for some characters. Each of the others has the number of a stand-in.

    A stand-in is a text that is no single character. `stand_in` gives one of `stand_ins`.
    """

    def __init__(
        self,
        graph: Graph,
        characters: Iterable[str],
        stand_ins: Sequence[str] = ("",),
        stand_in: Callable[[str], str] = lambda _: "",
    ) -> None:
        self._graph, self._stand_in = graph, stand_in
        self.entries = [*stand_ins, *sorted({" ", *characters})]
        self._numbers = {own: number for number, own in enumerate(self.entries)}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, character: str) -> int:
        number = self._numbers.get(character)
        return self._numbers[self._stand_in(character)] if number is None else number

    def numbered(self, characters: Value) -> Value:
        """Return the characters' numbers, which is that of the first stand-in for all others."""
        return characters.looked_up({c: n for c, n in self._numbers.items() if len(c) == 1}, 0)

    def mapped(self, numbers: Value, function: Callable[[str], int]) -> Value:
        """Return a function's whole number for each character or stand-in."""
        return self._graph.table(list(map(function, self.entries))).take(numbers)

    def tested(self, numbers: Value, test: Callable[[str], object]) -> Value:
        """Return whether each character or stand-in passes a test."""
        return self._graph.constant([bool(test(own)) for own in self.entries]).take(numbers)

    def replaced(self, text: Characters, change: Callable[[str], str]) -> Characters:
        """Return the texts with each character replaced by the one or more that it changes to."""
        changed = [list(change(own)) if len(own) == 1 else [own] for own in self.entries]
        graph, counts = self._graph, list(map(len, changed))
        flat = graph.table([self[part] for parts in changed for part in parts])
        stops, steps = graph.table(counts).cumsum(), np.arange(-max(counts), 0)
        is_used = (graph.table(counts).take(text.items)[:, None] >= -steps).reshape(-1)
        places = (stops.take(text.items)[:, None] + steps).reshape(-1)
        owners = (text.owners[:, None] + 0 * steps).reshape(-1)
        return Characters(flat.take(places[is_used]), owners[is_used])

    def normalized(self, text: Characters, form: Literal["NFC", "NFKC"]) -> Characters:
        """Return the texts in a composed normal form, as Unicode's Standard Annex 15 defines it."""
        composites = self._composites()
        joining = {self.entries[pair % len(self)] for pair in composites}

        def may_change(own: str) -> bool:
            return own in joining or _mark_class(own) > 0 or normalize(form, own) != own

        def composed() -> Sequence[Value]:
            apart: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"
            parts = self._with_marks_in_order(self.replaced(text, partial(normalize, apart)))
            return self._graph.repeated(
                _MOST_MARKS, lambda *own: self._composed_once(Characters(*own), composites), parts
            )

        return Characters(*self._graph.if_any(self.tested(text.items, may_change), composed, text))

    def _composites(self) -> dict[int, int]:
        """Return the number of the character that each pair composes, by a key for the pair."""
        # A syllable with one more letter is another, even if that has only a stand-in.
        syllables = filter(is_syllable, self.entries)
        longer = [normalize("NFC", own + last) for own in syllables for last in FINAL_LETTERS]
        found = {}
        for own in (*self.entries, *longer):
            parts = normalize("NFD", own)
            if len(own) == 1 < len(parts) and normalize("NFC", own) == own:
                base = normalize("NFC", parts[:-1])
                if len(base) == 1 and {base, parts[-1]} <= self._numbers.keys():
                    found[self[base] * len(self) + self[parts[-1]]] = self[own]
        return found

    def _with_marks_in_order(self, text: Characters) -> Characters:
        """Return the texts with the marks after each base sorted by their combining classes."""
        classes = self.mapped(text.items, _mark_class)
        keys = classes.equals(0).cumsum() * 256 + classes
        inputs = [keys, keys.length()[None]]
        _, order = self._graph.add_several("TopK", inputs, [None, np.int64], largest=0)
        return Characters(text.items[order], text.owners)

    def _composed_once(self, text: Characters, composites: dict[int, int]) -> Characters:
        """Return the texts with each base joined to the first mark that it can take."""
        items, classes = text.items, self.mapped(text.items, _mark_class)
        is_base, before = classes.equals(0), classes.shifted(-1, 0)
        bases = is_base.nonzero()[is_base.cumsum() - is_base - 1]
        composed = (items[bases] * len(self) + items).looked_up(composites)
        # A mark is blocked by one of the same class between it and its base.
        may_join = (composed >= 0) & (before.equals(0) | (before < classes))
        joins = may_join & (may_join.cumsum() - may_join.cumsum()[bases]).equals(1)
        return Characters(items.scattered(bases[joins], composed[joins]), text.owners).kept(~joins)


class Hasher:
    """Hashes sequences of up to `longest` numbers under `n_numbers`, in Python and in a graph.

    A hash is the sum of the products of two random numbers, one for the item and one for its place.
    They are as large as they can be with no sum past 2**62.
    """

    def __init__(self, n_numbers: int, longest: int) -> None:
        bits = (62 - longest.bit_length()) // 2
        self._longest = longest
        self._of_items = _random(b"items", n_numbers, bits)
        self._of_places = _random(b"places", longest, bits)

    def of(self, sequences: Sequence[Sequence[int]]) -> list[int]:
        """Return the hash of each sequence."""
        lengths = np.array(list(map(len, sequences)), np.int64)
        items = np.array([item for own in sequences for item in own], np.int64)
        places = np.arange(len(items)) - (lengths.cumsum() - lengths).repeat(lengths)
        sums = np.zeros(len(sequences), np.int64)
        terms = self._of_items[items] * self._of_places[places]
        np.add.at(sums, np.arange(len(sequences)).repeat(lengths), terms)
        return list(sums.tolist())

    def of_spans(self, items: Value, spans: Value, starts: Value, stops: Value) -> Value:
        """Return the hash of each span of the items, or -1 if it is too long.

        `spans` has for each item the number of the only span in which it may lie.
        """
        graph, lengths = items.graph, stops - starts
        places = items.positions() - starts.take(spans)
        is_inside = (places >= 0) & (places < lengths.clip(0, self._longest).take(spans))
        terms = graph.table(self._of_items.tolist()).take(items[is_inside])
        terms *= graph.table(self._of_places.tolist()).take(places[is_inside])
        sums = (lengths * 0).scattered(spans[is_inside], terms, "add")
        return sums.where(lengths <= self._longest, -1)


def _random(purpose: bytes, count: int, bits: int) -> HostArray:
    """Return distinct numbers from 1 to 2**bits that are the same in every export."""
    drawn = np.frombuffer(shake_128(purpose).digest(4 * (2 * count + 8)), "<u4") >> 32 - bits
    return np.array(list(dict.fromkeys(drawn.tolist()))[:count], np.int64) + 1


def _mark_class(entry: str) -> int:
    return combining(entry) if len(entry) == 1 else 0

"""The length and the scores of free text in a graph, from the tokens that the core would cut."""

import re
import unicodedata
from collections.abc import Sequence
from functools import reduce
from typing import Any, Final

import numpy as np

from hedgerow.toolkit.encoding import Derivation, TextScores, tokens
from hedgerow.toolkit.models import Feature

from .categories import missing_texts
from .characters import (
    BLOCK_TEXTS,
    FINAL_LETTERS,
    Alphabet,
    Characters,
    Hasher,
    changeable_characters,
    characters_of,
    characters_where,
    is_syllable,
    matches,
    with_their_parts,
)
from .graph import Graph, Value

_LETTER: Final = re.compile(f"[{tokens.LETTERS}]")

#: The stand-ins for a character that no token has: a word on its own, or a letter.
_OTHER, _OTHER_LETTER = "", "letter"


def alphabet_of(graph: Graph, derivations: Sequence[Derivation]) -> Alphabet:
    """Return one alphabet for all text scores, so that the file holds its tables once."""
    scores = [own for own in derivations if isinstance(own, TextScores)]
    known = set().union(*("".join((*own.words, *own.runs)) for own in scores))
    return Alphabet(graph, _telling_characters(known), (_OTHER, _OTHER_LETTER), _stand_in)


def text_features(
    texts: Value, column: Feature, derivations: Sequence[Derivation], alphabet: Alphabet
) -> list[Value]:
    """Return the features of these derivations, each a `Length` or `TextScores`, in turn."""
    graph = texts.graph

    def features_of(block: Value) -> Value:
        text = characters_of(block)
        found = [
            _scores(text, own, alphabet) if isinstance(own, TextScores) else _lengths(text)
            for own in derivations
        ]
        return graph.concat([own.astype(np.float32).astype(np.float64) for own in found], 1)

    width = sum(len(own.features(column)) for own in derivations)
    features = graph.in_blocks(texts, BLOCK_TEXTS // (1 + width // 8) or 1, features_of, width)
    is_missing = texts.is_in(missing_texts(column))
    features = features.unless(is_missing[:, None], np.nan)
    return [features[:, at] for at in range(width)]


def _lengths(text: Characters) -> Value:
    starts = text.starts()
    return (text.items.graph.concat([starts[1:], text.items.length()[None]]) - starts - 1)[:, None]


def _scores(text: Characters, scores: TextScores, alphabet: Alphabet) -> Value:
    """Return the (texts, outputs) scores in float64."""
    graph = text.items.graph
    numbered = text._replace(items=_numbered(text.items, alphabet))
    places = text.owners.positions() - text.starts().take(text.owners)
    text = alphabet.normalized(numbered.kept(places <= tokens.MAX_CHARACTERS), "NFC")
    items = alphabet.mapped(text.items, lambda own: alphabet[_lowered(own)])
    is_letter = alphabet.tested(items, lambda own: own == _OTHER_LETTER or _LETTER.match(own))

    # An unknown token has the number -1, and so the table's last row, of zeros.
    table = graph.constant(scores.numbers, np.int16).astype(np.int64)
    words, word_starts = _words(items, is_letter, alphabet, scores)
    pairs = _pairs(words, text.owners[word_starts], scores)
    threes, fours = _runs(items.where(is_letter, alphabet[" "]), alphabet, scores)
    starts = text.starts()
    words_before = (items * 0).scattered(word_starts, word_starts * 0 + 1).cumsum()[starts]
    sums = _sums_from(starts, table[threes] + table[fours])
    sums = (sums + _sums_from(words_before, table[words] + table[pairs])).astype(np.float64)
    masses = sums[:, :1]
    return sums[:, 1:] * scores.units / masses.where(masses > 1, 1).apply("Sqrt")


def _sums_from(starts: Value, rows: Value) -> Value:
    """Return the sum of the rows from each start up to the next."""
    graph = rows.graph
    totals = rows.apply("Pad", np.array([1, 0, 0, 0])).cumsum()
    bounds = totals[graph.concat([starts, rows.length()[None]])]
    return bounds[1:] - bounds[:-1]


def _numbered(characters: Value, alphabet: Alphabet) -> Value:
    """Return the characters' numbers, with a stand-in of the right kind for those it lacks."""
    numbers = alphabet.numbered(characters)
    others = numbers.equals(alphabet[_OTHER]).nonzero()
    is_letter = matches(characters[others], _LETTER.pattern)
    return numbers.scattered(others, is_letter * alphabet[_OTHER_LETTER])


def _words(
    items: Value, is_letter: Value, alphabet: Alphabet, scores: TextScores
) -> tuple[Value, Value]:
    """Return each word's number in the vocabulary, and where it starts."""
    is_solid = ~alphabet.tested(items, _is_space)
    letters = is_letter.astype(np.int64)
    is_start = is_solid & (letters * letters.shifted(-1, 0)).equals(0)
    is_end = is_solid & (letters * letters.shifted(1, 0)).equals(0)
    starts, stops = is_start.nonzero(), is_end.nonzero() + 1
    known = {word: number for number, word in enumerate(scores.words)}
    hasher = Hasher(len(alphabet), max(map(len, [" ", *known])))
    hashes = hasher.of([[alphabet[own] for own in word] for word in known])
    # An empty span comes first, for what lies before any word.
    spans = (items.graph.concat([np.array([0]), own]) for own in (starts, stops))
    found = hasher.of_spans(items, is_start.cumsum(), *spans)[1:]
    return found.looked_up(dict(zip(hashes, known.values(), strict=True))), starts


def _pairs(words: Value, owners: Value, scores: TextScores) -> Value:
    """Return the number in the vocabulary of each word's pair with the next in its text."""
    numbers = {word: number for number, word in enumerate(scores.words)}
    base = len(scores.words) + 1
    known = {
        _key([numbers[word] + 1 for word in pair.split(" ")], base): number
        for number, pair in enumerate(scores.pairs, len(scores.words))
    }
    following = words.shifted(1, -1).where(owners.shifted(1, -1).equals(owners), -1)
    keys: Value = _key([words + 1, following + 1], base)
    return keys.looked_up(known)


def _runs(letters: Value, alphabet: Alphabet, scores: TextScores) -> list[Value]:
    """Return the numbers in the vocabulary of the runs of 3 and of 4 that start at each place.

    All but the `letters` of words are spaces. No known run has a space in its middle, or two.
    """
    digits = {own: digit for digit, own in enumerate(sorted(set().union(" ", *scores.runs)), 1)}
    base, first = len(digits) + 1, len(scores.words) + len(scores.pairs)
    own_digits = alphabet.mapped(letters, lambda own: digits.get(own, 0))
    window = [own_digits, *(own_digits.shifted(steps, digits[" "]) for steps in (1, 2, 3))]
    return [
        _key(window[:length], base).looked_up(
            {
                _key([digits[own] for own in run], base): number
                for number, run in enumerate(scores.runs, first)
                if len(run) == length
            }
        )
        for length in (3, 4)
    ]


def _key(digits: Sequence[Any], base: int) -> Any:
    """Return the number with these digits, which are numbers or values of a graph."""
    return reduce(lambda number, digit: number * base + digit, digits)


def _telling_characters(known: set[str]) -> set[str]:
    """Return the characters for which a stand-in could change a token of the `known` ones."""
    # An unknown Korean syllable is as good as its letters, unless a token has one of those alone.
    has_letters = any("\u1100" <= own <= "\u11ff" for own in known)
    changeable = [own for own in changeable_characters() if has_letters or not is_syllable(own)]
    apart = {own: unicodedata.normalize("NFD", own) for own in changeable}
    composing = [own for own in changeable if len(apart[own]) > 1 or unicodedata.combining(own)]
    found = with_their_parts(
        [*known, *composing, *FINAL_LETTERS, *characters_where(_is_space)], "NFD"
    )
    for own in changeable:
        lowered = _lowered(apart[own])
        if found.intersection((apart[own], lowered)) or _stand_in(lowered) != _stand_in(own):
            found.add(own)
    return with_their_parts(found, "NFD")


def _stand_in(character: str) -> str:
    return _OTHER_LETTER if _LETTER.match(character) else _OTHER


def _lowered(entry: str) -> str:
    """Return a character in lower case. Only İ would become two, and it becomes the first."""
    return entry.lower()[0] if len(entry) == 1 else entry


def _is_space(entry: str) -> bool:
    return entry.isspace() or entry == tokens.END

"""Cutting texts into tokens: words, pairs of words, and runs of letters within a word.

The classes of characters are fixed ranges, which no version of Unicode changes and any regular
expression engine reads alike.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import Final, NamedTuple

import numpy as np

from hedgerow._data.values import numbered
from hedgerow.interfaces import Floats, HostArray, Sums, Words
from hedgerow.interfaces.numerics import HASH_STEP

#: A text's scores come from this many of its first characters.
MAX_CHARACTERS: Final = 2_000_000

#: Digits, and the letters and marks of alphabets and of Hangul, in lower case.
LETTERS: Final = (
    "0-9a-z\xc0-\xd6\xd8-\xf6\xf8-\u060b\u0620-\u06d3\u06d5-\u0963\u0966-\u0f0a\u0f15-\u167f"
    "\u1681-\u1fff\u200c\u200d\u2c00-\u2dff\ua000-\ud7ff\ufb00-\ufdff\ufe70-\ufefc"
)

#: Any other character but white space is a word alone: punctuation, an emoji, or one of Chinese.
_ALONE: Final = re.compile(f"([^{LETTERS} ])")

#: The word that ends each text, when many are cut at once.
END: Final = "\0"

#: Texts are cut in pieces of about this many characters, and fewer if they have many scores.
_PIECE_CHARACTERS: Final = 2**21

#: The bits of a character in a run's key, of a word in a pair's key, and of a hash table's slots.
_BITS, _PAIR_BITS, _SLOT_BITS = np.uint64(16), 32, 18


class Cut(NamedTuple):
    """Texts as one sequence of words, in which each text is followed by `END`."""

    distinct: list[str]
    codes: HostArray  #: each word's position in `distinct`
    text_starts: Sums
    #: (2, characters): the runs of 3 and of 4 at each character of the distinct words. Each word
    #: has a space on both sides, so that runs tell how it starts and ends.
    run_keys: Words
    word_starts: Sums


class Tokens(NamedTuple):
    """The numbers in a vocabulary of the tokens of a `Cut`. An unknown one has -1."""

    cut: Cut
    words: Sums  #: for each distinct word
    runs: Sums  #: as `run_keys`
    pairs: Sums  #: for each word, with the next one

    def sums(self, table: Sums) -> Sums:
        """Return each text's sum of the table's rows of its tokens. The last row must be zeros."""
        cut, runs = self.cut, table.take(self.runs, axis=0)
        by_word = np.add.reduceat(runs[0] + runs[1], cut.word_starts) + table.take(self.words, 0)
        by_place = by_word.take(cut.codes, axis=0) + table.take(self.pairs, axis=0)
        return np.add.reduceat(by_place, cut.text_starts)


class Vocabulary:
    """Known tokens, numbered in turn: words, pairs of them with a space between, and runs."""

    def __init__(self, words: Sequence[str], pairs: Sequence[str], runs: Sequence[str]) -> None:
        self.words, self.pairs, self.runs = words, pairs, runs
        self._numbers = known = {word: number for number, word in enumerate(words)}
        halves = np.array([[known[word] for word in pair.split(" ")] for pair in pairs], np.int64)
        self._pairs = _Lookup(pair_keys(halves.ravel())[::2].view(np.uint64), len(words))
        keys = np.frombuffer("".join(run.rjust(4, END) for run in runs).encode("utf-16-be"), ">u8")
        self._runs = _Lookup(keys.astype(np.uint64), len(words) + len(pairs))

    def __len__(self) -> int:
        return len(self.words) + len(self._pairs) + len(self._runs)

    def scores(self, texts: list[str], table: Sums, units: Floats) -> HostArray:
        """Return (outputs, texts) scores as `TextScores` defines them. `table` ends in zeros."""
        scores = np.empty((len(units), len(texts)), np.float32)
        for piece in _pieces(texts, table.shape[1]):
            sums = self.tokens_of(cut_into_words(texts[piece])).sums(table)
            scores[:, piece] = (sums[:, 1:] * units / np.sqrt(np.maximum(sums[:, :1], 1))).T
        return scores

    def tokens_of(self, cut: Cut) -> Tokens:
        """Return the numbers of the known tokens."""
        found = map(self._numbers.get, cut.distinct, repeat(-1))
        words = np.fromiter(found, np.int64, len(cut.distinct))
        pairs = self._pairs(pair_keys(words.take(cut.codes)).view(np.uint64))
        return Tokens(cut, words, self._runs(cut.run_keys), pairs)


class _Lookup:
    """Gives sorted keys the numbers from `first` on, and any other key -1."""

    def __init__(self, keys: Words, first: int) -> None:
        self._keys = np.append(keys, ~np.uint64(0))
        self._numbers = np.append(first + np.arange(len(keys)), -1)

    def __len__(self) -> int:
        return len(self._keys) - 1

    def __call__(self, keys: Words) -> Sums:
        if keys.size < len(self):
            places = self._keys.searchsorted(keys)
        else:
            # A hash table is several times faster, but for the keys that share a slot.
            places = self._places.take(_slots(keys))
            is_shared = places < 0
            places[is_shared] = self._keys.searchsorted(keys[is_shared])
        return np.where(self._keys.take(places) == keys, self._numbers.take(places), -1)

    @cached_property
    def _places(self) -> HostArray:
        """For each slot, the place of its one key, or -1 if it has several."""
        slots, places = _slots(self._keys), np.zeros(1 << _SLOT_BITS, np.int32)
        places[slots] = np.arange(len(slots))
        places[np.bincount(slots, minlength=len(places)) > 1] = -1
        return places


def _slots(keys: Words) -> Sums:
    return (keys * np.uint64(HASH_STEP) >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def cut_into_words(texts: list[str]) -> Cut:
    """Cut one or more texts into words, and the distinct words into runs."""
    joined = END.join([text[:MAX_CHARACTERS].replace(END, " ") for text in texts])
    joined = unicodedata.normalize("NFC", joined)
    # Each letter is lowered alone. `lower` looks at the neighbours of these two.
    joined = joined.replace("\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")
    joined = joined.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()
    codes, distinct = numbered([END, *" ".join(_ALONE.split(joined)).split(), END])
    spaced = f" {'  '.join(distinct)}    ".encode("utf-32-le", "surrogatepass")
    letters = np.minimum(np.frombuffer(spaced, "<u4"), 0xFFFF, dtype=np.uint64)
    keys = np.empty((2, len(letters) - 3), np.uint64)
    keys[0] = (letters[:-3] << _BITS | letters[1:-2]) << _BITS | letters[2:-1]
    keys[1] = keys[0] << _BITS | letters[3:]
    word_starts = (letters[:-3] == ord(" ")).nonzero()[0][::2]
    return Cut(distinct, codes[1:], (codes[:-1] == 0).nonzero()[0], keys, word_starts)


def pair_keys(words: Sums) -> Sums:
    """Return a key for each word's number with the next. It is negative if either is unknown."""
    keys = words << _PAIR_BITS
    keys[:-1] |= words[1:]
    keys[-1:] = -1
    return keys


def pair_of(key: int) -> tuple[int, int]:
    """Return the numbers of the two words that a key of `pair_keys` stands for."""
    return divmod(key, 1 << _PAIR_BITS)


def run_of(key: int) -> str:
    """Return the characters that a run's key stands for."""
    return key.to_bytes(8).decode("utf-16-be").lstrip(END)


def _pieces(texts: list[str], width: int) -> Iterator[slice]:
    """Yield runs of the texts whose tokens, with `width` numbers for each, take little memory."""
    if len(texts) == 1:
        yield slice(None)
        return
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    pieces = ends // (_PIECE_CHARACTERS // (1 + width // 8))
    starts = np.flatnonzero(np.diff(pieces, prepend=-1)).tolist()
    yield from (slice(*ends) for ends in pairwise([*starts, len(texts)]))

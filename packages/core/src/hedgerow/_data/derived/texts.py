"""The features of text: its scores, its length, and the number or date that it spells."""

from base64 import b64decode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow._data.feature import Feature
from hedgerow.interfaces import HostArray

from .derivation import Derivation
from .tokens import Vocabulary


@dataclass(frozen=True)
class Spelled(Derivation):
    """The number or the date that a text spells."""

    kind = "spelled"

    def features(self, *inputs: Feature) -> list[Feature]:
        (text,) = inputs
        if text.is_date:
            return [Feature(f"date in {text.name}", "datetime")]
        return [Feature(f"number in {text.name}", "number")]

    def compute(self, *inputs: Any) -> Sequence[Any]:
        return inputs

    def is_sound(self, *inputs: Feature) -> bool:
        return [own.spelling is not None for own in inputs] == [True]


@dataclass(frozen=True)
class Length(Derivation):
    """The number of a text's characters."""

    kind = "length"

    def features(self, *inputs: Feature) -> list[Feature]:
        return [Feature(f"length of {inputs[0].name}", "number")]

    def compute(self, *inputs: Any) -> list[Any]:
        return of_texts(inputs[0], 1, lambda texts: np.array([list(map(len, texts))], np.float32))

    def is_sound(self, *inputs: Feature) -> bool:
        return [own.is_words for own in inputs] == [True]


@dataclass(frozen=True)
class TextScores(Derivation):
    """Linear models of the labels on a text's tokens.

    A score is `unit * sum(weight) / sqrt(sum(mass))`, over every occurrence of a known token. Both
    sums are of whole numbers, so no order or batch can change them.
    """

    kind = "text scores"

    #: What each score predicts, such as a class. A lone score has an empty name.
    outputs: tuple[str, ...]
    units: tuple[float, ...]
    #: The share of the labels' variance that the scores explained on held-out rows.
    skill: float
    #: The tokens, as `Vocabulary` has them.
    words: tuple[str, ...]
    pairs: tuple[str, ...]
    runs: tuple[str, ...]
    #: In base 64, little-endian int16 of shape (tokens, 1 + outputs): a mass, and then the weights.
    table: str

    def features(self, *inputs: Feature) -> list[Feature]:
        name = f"text score of {inputs[0].name}"
        return [Feature(f"{name} for {own}" if own else name, "number") for own in self.outputs]

    def compute(self, *inputs: Any) -> list[Any]:
        return of_texts(inputs[0], len(self.outputs), self.scores)

    def is_sound(self, *inputs: Feature) -> bool:
        texts = (*self.outputs, *self.words, *self.pairs, *self.runs)
        return (
            [own.is_words for own in inputs] == [True]
            and set(map(type, texts)) == {str}
            and set(map(type, (self.skill, *self.units))) == {float}
            and len(self.units) == len(self.outputs)
            and len(self.numbers) == len(self.vocabulary) + 1
        )

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, self.pairs, self.runs)

    @cached_property
    def numbers(self) -> HostArray:
        """The table with one more row, of zeros, for any unknown token."""
        stored = np.frombuffer(b64decode(self.table), "<i2").reshape(-1, 1 + len(self.outputs))
        return np.pad(stored, ((0, 1), (0, 0))).astype(np.int64)

    def scores(self, texts: list[str]) -> HostArray:
        """Return the (outputs, texts) scores."""
        return self.vocabulary.scores(texts, self.numbers, np.array(self.units))


def of_texts(reading: Any, width: int, function: Callable[[list[str]], HostArray]) -> list[Any]:
    """Apply a function of distinct texts, which gives (width, texts), to a column or to a cell."""
    if isinstance(reading, str):
        return list(function([reading])[:, 0].tolist())
    if isinstance(reading, float):
        return [reading] * width
    return [reading.spread(own, np.nan) for own in function(reading.values.tolist())]

"""Derived features: numbers that a model computes from its input columns.

A new kind is a `Derivation`, an entry in `KINDS`, and a rule for it in `_train/deriving`.
"""

from typing import Final

from .combinations import Arithmetic, Combination, PairStatistics
from .dates import Calendar, DaysBetween
from .derivation import Derivation
from .texts import Length, Spelled, TextScores

#: By their names in a model file.
KINDS: Final[dict[str, type[Derivation]]] = {
    kind.kind: kind
    for kind in (Arithmetic, Calendar, DaysBetween, Length, PairStatistics, Spelled, TextScores)
}

__all__ = [
    "KINDS",
    "Arithmetic",
    "Calendar",
    "Combination",
    "DaysBetween",
    "Derivation",
    "Length",
    "PairStatistics",
    "Spelled",
    "TextScores",
]

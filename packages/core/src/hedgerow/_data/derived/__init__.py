"""Derived features: numbers that a model computes from its columns of dates and text.

A new kind is a `Derivation`, an entry in `KINDS`, and a rule for it in `_train/deriving`.
"""

from typing import Final

from .dates import Calendar, DaysBetween
from .derivation import Derivation
from .texts import Length, Spelled, TextScores

#: By their names in a model file.
KINDS: Final[dict[str, type[Derivation]]] = {
    kind.kind: kind for kind in (Calendar, DaysBetween, Length, Spelled, TextScores)
}

__all__ = ["KINDS", "Calendar", "DaysBetween", "Derivation", "Length", "Spelled", "TextScores"]

"""The rules by which a model turns cells into features, for a package that applies them elsewhere.

`spellings` and `units` have the patterns of numbers and dates in text, and `tokens` the characters
of words.
"""

from hedgerow._data import spellings, units
from hedgerow._data.derived import (
    Calendar,
    Combination,
    DaysBetween,
    Derivation,
    Length,
    PairStatistics,
    TextScores,
    tokens,
)
from hedgerow._data.derived.combinations import pair_keys
from hedgerow._data.derived.combiner import Combiner
from hedgerow._data.feature import PADDING
from hedgerow._data.schema import NEAR_ZERO

__all__ = [
    "NEAR_ZERO",
    "PADDING",
    "Calendar",
    "Combination",
    "Combiner",
    "DaysBetween",
    "Derivation",
    "Length",
    "PairStatistics",
    "TextScores",
    "pair_keys",
    "spellings",
    "tokens",
    "units",
]

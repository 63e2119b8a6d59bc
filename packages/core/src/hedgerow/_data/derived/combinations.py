"""Features that combine two input columns, as the trees see those: numbers and category codes."""

import operator
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Self

import numpy as np

from hedgerow._data.feature import Feature
from hedgerow.interfaces import HostArray, Sums

from .derivation import Derivation

OPERATORS: Final = {"-": operator.sub, "/": operator.truediv, "*": operator.mul, "+": operator.add}

#: In place of an operator, between two columns of categories.
PAIRED: Final = "&"


@dataclass(frozen=True)
class Combination(Derivation):
    """Features of two columns. `compute` takes their encoded values, as float64 arrays."""

    @property
    def spelling(self) -> tuple[int, str, int]:
        """Its columns on each side of its operator, as in the parameter `derived_features`."""
        return self.columns[0], PAIRED, self.columns[1]


@dataclass(frozen=True)
class Arithmetic(Combination):
    """The sum, difference, product or ratio of two columns of numbers."""

    kind = "arithmetic"

    operator: str
    is_swapped: bool = False  #: whether the later column is on the operator's left

    @property
    def spelling(self) -> tuple[int, str, int]:
        left, right = self.columns[:: -1 if self.is_swapped else 1]
        return left, self.operator, right

    def features(self, *inputs: Feature) -> list[Feature]:
        left, right = inputs[:: -1 if self.is_swapped else 1]
        return [Feature(f"{left.name} {self.operator} {right.name}", "number")]

    def compute(self, *inputs: Any) -> list[Any]:
        return [calculated(self.operator, *inputs[:: -1 if self.is_swapped else 1])]

    def is_sound(self, *inputs: Feature) -> bool:
        fits = self.operator in OPERATORS and isinstance(self.is_swapped, bool)
        return fits and [own.is_number for own in inputs] == [True, True]


def calculated(sign: str, left: Any, right: Any) -> Any:
    """Return an operator's results as float32, with NaN for those that are not finite there."""
    with np.errstate(all="ignore"):
        values = OPERATORS[sign](left, right).astype(np.float32)
        return values + (values - values)


@dataclass(frozen=True)
class PairStatistics(Combination):
    """For each target, how the labels lay in the training rows that had a row's two categories.

    A statistic is a small whole number. It is 0 for usual labels, and for a pair that is new.
    """

    kind = "pair statistics"

    outputs: tuple[str, ...]  #: the targets' names, or "" for the only one
    #: Base64 of little-endian arrays: each known pair's two places as int32, in rising order, and
    #: its statistics as int8. A place is a category's code plus one, or 0 for a missing value.
    pairs: str
    table: str

    @classmethod
    def of(cls, columns: tuple[int, ...], outputs: tuple[str, ...], keys: Sums, table: Any) -> Self:
        """Make it from rising `pair_keys` and their (pairs, outputs) statistics."""
        is_telling = table.any(axis=1)
        pairs = np.column_stack(divmod(keys[is_telling], _PLACES))
        arrays = pairs.astype("<i4"), table[is_telling].astype("i1")
        return cls(columns, outputs, *(b64encode(own.tobytes()).decode() for own in arrays))

    @cached_property
    def arrays(self) -> tuple[Sums, HostArray]:
        """The known pairs' keys, and their (pairs, outputs) statistics."""
        pairs = np.frombuffer(b64decode(self.pairs), "<i4").reshape(-1, 2).astype(np.int64)
        table = np.frombuffer(b64decode(self.table), "i1").reshape(len(pairs), len(self.outputs))
        return pairs[:, 0] * _PLACES + pairs[:, 1], table

    def features(self, *inputs: Feature) -> list[Feature]:
        pair = f"{inputs[0].name} {PAIRED} {inputs[1].name}"
        return [Feature(f"{pair} for {own}" if own else pair, "number") for own in self.outputs]

    def compute(self, *inputs: Any) -> HostArray:
        (keys, table), wanted = self.with_new_pair, pair_keys(*inputs)
        places = keys.searchsorted(wanted)
        return table[np.where(keys[places] == wanted, places, -1)].T

    def is_sound(self, *inputs: Feature) -> bool:
        if [own.is_unordered for own in inputs] != [True, True] or not self.outputs:
            return False
        keys, _ = self.arrays
        places = zip(divmod(keys, _PLACES), inputs, strict=True)
        fits = all(((own >= 0) & (own <= len(column.categories))).all() for own, column in places)
        are_names = all(isinstance(own, str) for own in self.outputs)
        return fits and are_names and bool((np.diff(keys) > 0).all())

    def recoded(self, old: tuple[Feature, ...], new: tuple[Feature, ...]) -> Self:
        """Return it for a schema's `new` columns, which have the `old` ones' categories too."""
        keys, table = self.arrays
        codes = (
            np.array([np.nan, *map(new[at].positions.get, old[at].categories)])[places]
            for at, places in zip(self.columns, divmod(keys, _PLACES), strict=True)
        )
        # Categories keep their order among more, so the keys still rise.
        return self.of(self.columns, self.outputs, pair_keys(*codes), table)

    @cached_property
    def with_new_pair(self) -> tuple[Sums, HostArray]:
        """The `arrays` with one more entry, above every key, for the pairs that are not known."""
        keys, table = self.arrays
        return np.append(keys, _PLACES**2), np.pad(table, ((0, 1), (0, 0))).astype(np.float32)


_PLACES: Final = 2**26


def pair_keys(first: Any, second: Any) -> Any:
    """Return a whole number for each row's pair of category codes, of which NaN is one."""
    first, second = (_places(own) for own in (first, second))
    return (first * _PLACES + second).astype(np.int64)


def _places(codes: Any) -> Any:
    if isinstance(codes, np.ndarray):
        return np.fmax(codes + 1, 0)
    return (codes + 1).where(codes >= 0, 0)

"""Computing all of a model's combinations at once, which is quick for one row and for many."""

from collections.abc import Mapping
from typing import Final

import numpy as np

from hedgerow.interfaces import HostArray, Sums

from .combinations import OPERATORS, Arithmetic, Combination, calculated

#: The values of so many rows stay in the cache from one step to the next.
_ROWS_AT_ONCE: Final = 2**12


class Combiner:
    """Fills in the combinations' columns of a table of features."""

    def __init__(self, numbers: Mapping[Combination, list[int]], places: Sums) -> None:
        """`numbers` are those of each one's features, and `places` those of the input columns."""
        self._arithmetic = []
        for sign in OPERATORS:
            steps = [
                (*places[list(own.spelling[::2])], *outputs)
                for own, outputs in numbers.items()
                if own.spelling[1] == sign
            ]
            self._arithmetic += [(sign, *np.array(steps).T)] if steps else []
        self._others = [
            (own, places[list(own.columns)], outputs)
            for own, outputs in numbers.items()
            if not isinstance(own, Arithmetic)
        ]

    def fill(self, features: HostArray) -> HostArray:
        """Write into a (rows, features) array that has its input columns, and return it."""
        for start in range(0, len(features), _ROWS_AT_ONCE):
            some = features[start : start + _ROWS_AT_ONCE].T
            for sign, left, right, outputs in self._arithmetic:
                some[outputs] = calculated(sign, some[left].astype(np.float64), some[right])
            for own, inputs, numbers in self._others:
                some[numbers] = own.compute(*some[inputs].astype(np.float64))
        return features

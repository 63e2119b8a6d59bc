"""Split search: its rules, its result, and the evaluator that a plugin can replace."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np

from .dtypes import Flags, Floats, HostArray, Sums, Words
from .histograms import Histograms

#: A gain must exceed this share of the children's score, or it may be rounding alone.
RELATIVE_GAIN_FLOOR: Final = 2.0**-40

#: Power iterations that find the principal direction of the categories' updates.
POWER_ITERATIONS: Final = 4


@dataclass(frozen=True)
class SplitRules:
    """Regularisation, in the units of the gradients. `docs/numerics.md` gives the formulas."""

    reg_lambda: float
    reg_alpha: Floats  #: (outputs,)
    monotone: HostArray | None  #: (all features, outputs) int8 signs, by global number
    min_gain: float
    min_child_weight: float
    max_cat_to_onehot: int
    max_cat_threshold: int
    cat_smooth: float
    min_cat_weight: float
    #: The fewest rows in a child. Unless it is zero, one more lane, the last, counts rows.
    min_child_rows: int = 0
    #: The number of categories from which the rules on categories apply in full. For a feature with
    #: fewer, an evaluator scales `SplitSearch.category_cost` by `formulas.caution`, and
    #: `cat_smooth` and `min_cat_weight` by `formulas.smoothing_share`.
    full_caution: int = 0

    @property
    def n_outputs(self) -> int:
        """How many lanes hold gradients. They come first."""
        return len(self.reg_alpha)

    @property
    def hessian_lanes(self) -> slice:
        """Where the Hessians are among the lanes."""
        return slice(self.n_outputs, -1 if self.min_child_rows else None)


@dataclass(frozen=True)
class SplitSearch:
    """The rules, node totals and constraints that an evaluator needs beside the histograms.

    The lanes are one gradient per output, then one Hessian for all outputs or one for each, then
    the count of rows if the rules ask for it.
    """

    rules: SplitRules
    units: Floats  #: (lanes,) what one integer step is worth: a power of two
    totals: Sums  #: (nodes, lanes)
    #: (nodes,) a hash of the seed, the tree and the node's path, for `numerics.draw`. The counters
    #: below 1000 are the core's.
    keys: Words
    allowed: Flags | None  #: (nodes, all features) by global number; None allows every feature
    #: (nodes, 2, outputs) the least and greatest step. None where there is no bound, `reg_alpha` or
    #: monotone sign, so that a leaf is just ``-G / (H + lambda)`` and the short score applies.
    bounds: Floats | None
    #: Taken off a partition's gain for each category that it sends left.
    category_cost: float
    category_words: int

    def take(self, nodes: HostArray) -> Self:
        """Return the search of the nodes at these positions."""
        return replace(
            self,
            totals=self.totals[nodes],
            keys=self.keys[nodes],
            allowed=None if self.allowed is None else self.allowed[nodes],
            bounds=None if self.bounds is None else self.bounds[nodes],
        )

    def no_splits(self) -> "SplitCandidates":
        """Return empty candidates for these nodes, for an evaluator to fill in."""
        return SplitCandidates.none(len(self.totals), len(self.units), self.category_words)


class SplitCandidates:
    """The best split of each node of a batch.

    The fields are writable views of one int64 matrix, so that a batch crosses a link or leaves a
    device in one piece. A node with no valid split has a row of zeros.
    """

    GAIN: Final = 0
    FEATURE: Final = 1
    BIN: Final = 2
    MISSING_LEFT: Final = 3
    LEFT_SUMS: Final = 4

    __slots__ = ("n_lanes", "records")

    def __init__(self, records: Sums, n_lanes: int) -> None:
        self.records = records
        self.n_lanes = n_lanes

    @classmethod
    def none(cls, n_nodes: int, n_lanes: int, category_words: int) -> Self:
        """Return candidates that record no split for any of `n_nodes` nodes."""
        return cls(np.zeros((n_nodes, cls.LEFT_SUMS + n_lanes + category_words), np.int64), n_lanes)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def gain(self) -> Floats:
        """(nodes,) each split's gain, which is positive if the split is valid."""
        return self.records[:, self.GAIN].view(np.float64)

    @property
    def feature(self) -> Sums:
        """The feature's global number."""
        return self.records[:, self.FEATURE]

    @property
    def bin(self) -> Sums:
        """The last of the feature's value bins that goes left; zero for a categorical split.

        The children halve the empty bins between them, the right one taking an odd one.
        """
        return self.records[:, self.BIN]

    @property
    def missing_left(self) -> Sums:
        """One where missing values go left."""
        return self.records[:, self.MISSING_LEFT]

    @property
    def left_sums(self) -> Sums:
        """(nodes, lanes) the left child's totals."""
        return self.records[:, self.LEFT_SUMS : self.LEFT_SUMS + self.n_lanes]

    @property
    def categories(self) -> Words:
        """(nodes, words) the bitset of the categories that go left."""
        return self.records[:, self.LEFT_SUMS + self.n_lanes :].view(np.uint64)

    def take(self, nodes: HostArray | slice) -> Self:
        """Return the candidates of the nodes at these positions: a view, given a slice."""
        return type(self)(self.records[nodes], self.n_lanes)

    @classmethod
    def best_of(cls, parts: Sequence[Self]) -> Self:
        """Merge candidates: each node's highest gain, and of equal gains the lowest feature."""
        best = parts[0]
        for part in parts[1:]:
            wins = np.where(
                part.gain == best.gain, part.feature < best.feature, part.gain > best.gain
            )
            best = cls(np.where(wins[:, None], part.records, best.records), best.n_lanes)
        return best


class SplitEvaluator(ABC):
    """Finds the best splits in histograms. A forest calls it from several threads at once."""

    #: False only for an evaluator that gives the bytes of the reference one. Any other evaluator
    #: is part of the model, and its name is stored in the file.
    changes_model: bool = True

    @abstractmethod
    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        """Find each node's best split among ``histograms.bins``, the lowest feature on a tie."""

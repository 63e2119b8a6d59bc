"""Histograms of split gradients: what a back end builds and an evaluator reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .bins import FeatureBins
from .dtypes import Array, Indices, Sums


@dataclass(frozen=True)
class HistogramPlan:
    """The histograms of a batch of nodes, and where in the back end's pool they go.

    Node ``built[i]`` is summed from its rows into slot ``built_slots[i]``. Each of the first
    ``len(parent_slots)`` is then subtracted from its parent's histogram, in place, which leaves
    its sibling's in ``parent_slots[i]``.
    """

    bins: FeatureBins
    built: Indices
    built_slots: Indices
    parent_slots: Indices

    @property
    def slots(self) -> Indices:
        """The slots of the batch in its order: the built nodes, then the siblings."""
        return np.concatenate((self.built_slots, self.parent_slots))


class Histograms(ABC):
    """The histograms of a plan. A back end may defer building them, to fuse with its evaluator.

    Either `to_array` or the back end's own evaluator completes the plan, exactly once.
    """

    #: The features to search: the plan's, or the owned ones after `adopt`.
    bins: FeatureBins

    @abstractmethod
    def built_parts(self, bounds: Sums) -> list[Array]:
        """Return this rank's sums for the built nodes, cut at positions in the plan's features.

        Part ``i`` is an int64 device array, (built, bins, lanes), of the features from
        ``bounds[i]`` up to ``bounds[i + 1]``.
        """

    @abstractmethod
    def adopt(self, owned: slice, sums: Array) -> None:
        """Replace one of `built_parts` with its sum over all ranks, and drop the other features."""

    @abstractmethod
    def to_array(self) -> Sums:
        """Complete the plan and return host sums, (nodes, bins, lanes), in `slots` order."""

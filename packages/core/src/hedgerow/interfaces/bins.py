"""How features are cut into bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .dtypes import Flags, Floats, HostArray, Indices, Sums


@dataclass(frozen=True)
class FeatureBins:
    """The bin layout of some features, in ascending order and end to end as in a histogram.

    A feature has its value bins, or one bin per category, and then a bin for missing values if
    the training data had any.
    """

    features: Indices  #: (features,) global numbers
    offsets: Sums  #: (features + 1,) where each feature's bins start
    categorical: Flags
    has_missing: Flags

    def __len__(self) -> int:
        return len(self.features)

    @property
    def n_bins(self) -> int:
        """The total number of bins of these features."""
        return int(self.offsets[-1])

    @property
    def sizes(self) -> Sums:
        """Bins per feature, the missing one included."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def levels(self) -> Sums:
        """Categories per feature: zero for a numeric one."""
        return (self.sizes - self.has_missing) * self.categorical

    def take(self, positions: HostArray | slice) -> Self:
        """Return the features at these positions, with their bins laid end to end again."""
        return type(self)(
            self.features[positions],
            np.concatenate(([0], np.cumsum(self.sizes[positions]))),
            self.categorical[positions],
            self.has_missing[positions],
        )


@dataclass(frozen=True)
class Cuts:
    """The bin layout and bin edges of every feature of the job.

    A number falls in the first bin whose upper edge is at least that number. The last value bin's
    edge is infinity. Missing and category bins have NaN for an edge.
    """

    bins: FeatureBins
    upper_edges: Floats  #: (bins,)

    @cached_property
    def most_levels(self) -> int:
        """The categories of the feature that has the most."""
        return int(self.bins.levels.max(initial=0))

    @cached_property
    def category_words(self) -> int:
        """The number of 64-bit words in a bitset that can hold the categories of any feature."""
        widest = self.bins.sizes[self.bins.categorical].max(initial=0)
        return -(-int(widest) // 64)

    @cached_property
    def zero_bins(self) -> Sums:
        """(features,) the bin that holds zero, and so the cells that sparse data does not store."""
        negatives = np.cumulative_sum(self.upper_edges < 0, include_initial=True)
        return np.diff(negatives[self.bins.offsets])

    @cached_property
    def stand_ins(self) -> Floats:
        """(bins,) a value that falls in each bin. Zero stands for its own, as in sparse data."""
        bins, values = self.bins, self.upper_edges.copy()
        firsts = bins.offsets[:-1]
        values[firsts + self.zero_bins] = 0.0
        categories = np.flatnonzero(bins.categorical.repeat(bins.sizes))
        values[categories] = categories - firsts.repeat(bins.sizes)[categories]
        values[bins.offsets[1:][bins.has_missing] - 1] = np.nan
        return values

    def bins_of(self, feature: int, values: HostArray) -> Sums:
        """Return the bin of each value of one feature."""
        edges = self.upper_edges[self.bins.offsets[feature] : self.bins.offsets[feature + 1]]
        found = values if self.bins.categorical[feature] else np.searchsorted(edges, values)
        return np.where(np.isnan(values), len(edges) - 1, found).astype(np.int64)

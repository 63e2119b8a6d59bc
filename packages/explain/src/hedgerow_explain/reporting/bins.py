"""Dividing rows by a number or a category, to compare averages."""

from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import Floats, HostArray, Sums


@dataclass(frozen=True)
class Bins:
    """Ranges of numbers in rising order, or categories from the commonest on."""

    codes: Sums  #: each row's bin, or -1 if it is in none
    typical_rows: Sums  #: for each bin, a row with its median value
    lowest: Floats  #: each bin's least value, which is NaN for the last if that has missing values
    highest: Floats

    def __len__(self) -> int:
        return len(self.typical_rows)

    def without_missing(self) -> "Bins":
        """Return the bins without that of the missing values, whose rows are then in none."""
        count = int((~np.isnan(self.lowest)).sum())
        codes = np.where(self.codes < count, self.codes, -1)
        return Bins(codes, self.typical_rows[:count], self.lowest[:count], self.highest[:count])

    def sums(self, values: HostArray) -> Floats:
        """Return the sum of the values in each bin."""
        return np.asarray(np.bincount(self.codes + 1, values, len(self) + 1)[1:], np.float64)

    def means(self, values: HostArray, weights: Floats) -> Floats:
        """Return the weighted mean of the values in each bin, or NaN if it has no weight."""
        totals = self.sums(weights)
        return self.sums(values * weights) / np.where(totals > 0, totals, np.nan)

    def effective_rows(self, weights: Floats) -> Floats:
        """Return for each bin how many rows of equal weight would give as sure a mean."""
        squares = self.sums(weights * weights)
        return self.sums(weights) ** 2 / np.where(squares > 0, squares, 1.0)


def bins_of(values: HostArray, most: int, *, are_categories: bool = False) -> Bins:
    """Return up to `most` bins of about equal size, and one more for any missing values."""
    order = np.argsort(values, kind="stable")
    n_known = len(values) - int(np.isnan(values).sum())
    _, firsts, counts = np.unique(values[order[:n_known]], return_index=True, return_counts=True)
    if are_categories:
        commonest = np.argsort(-counts, kind="stable")[:most]
        starts, stops = firsts[commonest], (firsts + counts)[commonest]
    else:
        starts = firsts[_first_values(counts, most)]
        stops = np.append(starts[1:], n_known)[: len(starts)]
    if n_known < len(values):
        starts, stops = np.append(starts, n_known), np.append(stops, len(values))
    codes = np.full(len(values), -1)
    for code, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        codes[order[start:stop]] = code
    middles = order[(starts + stops - 1) // 2]
    return Bins(codes, middles, values[order[starts]], values[order[stops - 1]])


def _first_values(counts: Sums, most: int) -> Sums:
    """Return the distinct values at which bins start, given the number of rows that each has."""
    if len(counts) <= most:
        return np.arange(len(counts))
    # A value that most rows have, such as zero, takes one bin and leaves the rest to the others.
    sizes = counts.astype(np.float64)
    for _ in range(most):
        sizes = np.minimum(sizes, sizes.sum() / most)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return np.flatnonzero(np.diff((middles * most).astype(np.int64), prepend=-1))

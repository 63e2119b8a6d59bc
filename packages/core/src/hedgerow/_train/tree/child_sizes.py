"""Which of two siblings has fewer rows on all ranks, and so is the one to sum from its rows."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Collective, Sums

#: A batch of more parents has so many histograms to reduce that one more call costs little.
_MOST_GUESSED: Final = 64


class ChildSizes:
    """Saves a collective call for each level by taking Hessian sums for row counts.

    The choice only steers the work. It is poor where the model is sure of most rows, as with a rare
    class, so the true counts travel with the next root's totals. If they show that the guesses of
    one tree cost a whole pass over the rows, the next tree counts.
    """

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._guesses = True
        self._excess: list[Sums] = []  # this rank's rows in each guessed child, less its sibling's

    def root_totals(self, ranks: Collective, own: Sums) -> Sums:
        if ranks.size == 1:
            return own
        sums: Sums = ranks.allreduce(np.concatenate((own, *self._excess)))
        self._guesses, self._excess = sums[len(own) :].clip(0).sum() < self._n_rows, []
        return sums[: len(own)]

    def of(self, ranks: Collective, own: Sums, hessians: Sums) -> Sums:
        """Return the children's row counts over all ranks, or guesses from their Hessians."""
        if ranks.size > 1 and len(own) <= _MOST_GUESSED:
            # A node of one row is not searched, and a guess must not rule that out for any other.
            guess: Sums = hessians.max(axis=1).reshape(-1, 2).clip(2)
            self._excess.append(np.where(guess[:, 1] < guess[:, 0], -1, 1) * -np.diff(own)[:, 0])
            if self._guesses:
                return guess
        return np.asarray(ranks.allreduce(own))

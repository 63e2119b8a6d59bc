"""A round's sample of the rows, and their gradients."""

from typing import NamedTuple

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Array, Objective, Words


class RoundRows(NamedTuple):
    rows: Rows  #: with the sample in their weights
    margins: Array
    gradients: Array  #: weighted, as `pack_gradients` lays them out
    sample: Array | None


class RoundGradients:
    """Asks the objective once in each round, even if a back end begins the round and gives it up.

    With `is_shared`, a rank takes only its own part of the rows that its peers hold too.
    """

    def __init__(
        self,
        objective: Objective,
        rows: Rows,
        margins: Array,
        sample_limits: Words | None,
        is_shared: bool,
    ) -> None:
        self._objective, self._rows, self._margins = objective, rows, margins
        self.sample_limits, self.is_shared = sample_limits, is_shared
        self._latest: dict[int, RoundRows] = {}

    def of_round(self, key: int) -> RoundRows:
        """Return the rows of the round that has this key for its sample, at the present margins."""
        if key not in self._latest:
            self._latest.clear()
            rows, margins, limits = self._rows, self._margins, self.sample_limits
            sample = None if limits is None else rows.sample(key, limits)
            rows = rows.reweighted(sample)
            if self.is_shared:
                rows, margins = rows.own_part(), rows.part(margins)
            gradients = self._objective.weighted_lanes(rows, margins)
            self._latest[key] = RoundRows(rows, margins, gradients, sample)
        return self._latest[key]

    def lanes_and_sample(self, key: int) -> tuple[Array, Array | None]:
        """Return what `PlainRounds.gradients` does."""
        found = self.of_round(key)
        return found.gradients, found.sample

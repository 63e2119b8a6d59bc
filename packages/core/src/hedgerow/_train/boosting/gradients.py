"""A round's sample of the rows, and their gradients."""

from typing import NamedTuple

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import Array, Objective, Sums, Words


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


class TreeGradients:
    """The `PlainRounds.gradients` of the trees that a back end has been offered.

    Where each output has a tree, `shown` holds the margins of one at a time. Each call first puts
    back those of the tree before.
    """

    def __init__(self, source: RoundGradients, margins: Array, shown: Array) -> None:
        self._source, self._margins, self._shown = source, margins, shown
        self._n_trees, self._latest = margins.shape[1] // shown.shape[1], -1

    def expect(self, numbers: Sums, keys: Words) -> None:
        """Note the offered trees' numbers in the model, and the keys of their rounds' samples."""
        self._numbers, self._keys = numbers, keys

    def __call__(self, place: int) -> tuple[Array, Array | None]:
        number, n_trees = int(self._numbers[place]), self._n_trees
        output = number % n_trees
        if n_trees > 1 and number != self._latest:
            if self._latest == number - 1 >= 0:
                self._margins[:, output - 1] = self._shown[:, 0]
            self._shown[:, 0], self._latest = self._margins[:, output], number
        found = self._source.of_round(int(self._keys[place]))
        lanes = found.gradients
        return lanes if n_trees == 1 else lanes[:, lanes_of(output, n_trees, lanes)], found.sample


def lanes_of(output: int, n_outputs: int, gradients: Array) -> list[int]:
    """Return the lanes of one output's gradient and Hessian."""
    return [output, min(n_outputs + output, gradients.shape[1] - 1)]

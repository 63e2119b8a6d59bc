"""How much the pilots may do. It rests on estimates, since a clock would change the model."""

from typing import Final

from hedgerow._params.defaults import sketch_size

from .candidates import MIDDLING, Candidate
from .trials import FOLDS, Pilots

#: The pilots get this many nanoseconds of one thread for each of the first few outputs, or that
#: share of the fit's time if it is more.
_ALLOWANCE, _MOST_OUTPUTS, _SHARE = 8e9, 4, 0.3

#: A table this many times its sample goes by the share alone.
_LARGE: Final = 10

#: High effort has this many times as much.
_HIGH: Final = 5

#: More folds are used until this many rows are held out, while that many pilots can be afforded.
_HELD_OUT_ROWS, _USUAL_PILOTS = 1600, 6

#: Nanoseconds for a tree beside its sums and its search.
_TREE_COST: Final = 2e5


class Budget:
    """The estimated nanoseconds that the pilots have left, and the number of folds they afford."""

    def __init__(self, pilots: Pilots, pilot_rounds: int) -> None:
        config, n_rows = pilots.fit.config, pilots.fit.train.n_rows
        self._pilots, self._pilot_rounds = pilots, pilot_rounds
        is_high, is_large = config.effort == "high", n_rows >= _LARGE * pilots.n_rows
        factor = _HIGH if is_high else 1
        fit = config.planned_rounds * self._round(MIDDLING[0], n_rows)
        allowance = 0 if is_large else _ALLOWANCE * min(pilots.n_outputs, _MOST_OUTPUTS)
        self._left = factor * max(allowance, _SHARE * fit)
        wanted = round(
            _HELD_OUT_ROWS * FOLDS * (1 + is_high) / (pilots.n_rows * pilots.worth) + 0.2
        )
        one = pilot_rounds * self._round(MIDDLING[0], pilots.n_rows)
        self.n_folds = max(1, min(FOLDS, wanted, int(self._left / factor / _USUAL_PILOTS / one)))

    def affords(self, candidate: Candidate) -> bool:
        """Return whether the candidate can run, and if so take off the most that it can cost."""
        if (cost := self._cost(candidate, self._pilot_rounds)) > self._left:
            return False
        self._left -= cost
        return True

    def affords_rounds(self, candidate: Candidate, count: int) -> bool:
        """Return whether what is left would pay for so many more rounds of the fit itself."""
        return count * self._round(candidate, self._pilots.fit.train.n_rows) <= self._left

    def refund(self, candidate: Candidate, rounds_run: int) -> None:
        self._left += self._cost(candidate, self._pilot_rounds - rounds_run)

    def reserve(self, candidates: tuple[Candidate, ...]) -> None:
        """Raise the budget so that these candidates can run, whatever they cost."""
        self._left = max(
            self._left, 1 + sum(self._cost(one, self._pilot_rounds) for one in candidates)
        )

    def _cost(self, candidate: Candidate, rounds: int) -> float:
        return rounds * self.n_folds * self._round(candidate, self._pilots.n_rows)

    def _round(self, candidate: Candidate, n_rows: int) -> float:
        pilots, n_outputs = self._pilots, self._pilots.n_outputs
        n_trees = n_outputs if candidate.tree_for_each else 1
        lanes = 2 * (sketch_size(n_outputs // n_trees) or n_outputs // n_trees)
        passes = (candidate.size.bit_length() + 1) / 2
        sums = n_rows * (pilots.entries_per_row * (0.4 + lanes / 16) + 4) * passes
        search = (
            candidate.size
            * min(pilots.bins.n_bins, n_rows * pilots.entries_per_row)
            * (1 + lanes / 2)
        )
        return float(n_trees * (_TREE_COST + sums + search) + 10 * n_rows * n_outputs)

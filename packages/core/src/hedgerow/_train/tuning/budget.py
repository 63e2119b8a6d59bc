"""How much the pilots may do. It rests on estimates, since a clock would change the model."""

from typing import Final

from hedgerow._params.defaults import AUTO, sketch_choice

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

#: Nanoseconds for a tree outside the kernels, and the factor on that for leaves that are quantiles.
_TREE_COST, _QUANTILE_LEAVES = 2e5, 10


class Budget:
    def __init__(self, pilots: Pilots, n_rounds: int, pilot_rounds: int, is_high: bool) -> None:
        self._pilots, self._pilot_rounds, factor = pilots, pilot_rounds, _HIGH if is_high else 1
        fit = n_rounds * self._round(MIDDLING[0], pilots.problem.train.n_rows)
        is_large = pilots.problem.train.n_rows >= _LARGE * pilots.n_rows
        allowance = 0 if is_large else _ALLOWANCE * min(pilots.n_outputs, _MOST_OUTPUTS)
        self._left = factor * max(allowance, _SHARE * fit)
        wanted = round(
            _HELD_OUT_ROWS * FOLDS * (1 + is_high) / (pilots.n_rows * pilots.worth) + 0.2
        )
        one = pilot_rounds * self._round(MIDDLING[0], pilots.n_rows)
        self.n_folds = max(1, min(FOLDS, wanted, int(self._left / factor / _USUAL_PILOTS / one)))

    def affords(self, candidate: Candidate) -> bool:
        """If it does, the most that the candidate can cost is taken off."""
        if (cost := self._cost(candidate, self._pilot_rounds)) > self._left:
            return False
        self._left -= cost
        return True

    def refund(self, candidate: Candidate, rounds_run: int) -> None:
        self._left += self._cost(candidate, self._pilot_rounds - rounds_run)

    def reserve(self, candidates: tuple[Candidate, ...]) -> None:
        """Make room for these, whatever they cost."""
        self._left = max(
            self._left, 1 + sum(self._cost(one, self._pilot_rounds) for one in candidates)
        )

    def _cost(self, candidate: Candidate, rounds: int) -> float:
        return rounds * self.n_folds * self._round(candidate, self._pilots.n_rows)

    def _round(self, candidate: Candidate, n_rows: int) -> float:
        pilots, n_outputs = self._pilots, self._pilots.n_outputs
        n_trees = n_outputs if candidate.tree_for_each else 1
        sketch = sketch_choice({"split_outputs": AUTO}, n_outputs // n_trees)["split_outputs"]
        lanes = 2 * (sketch or n_outputs // n_trees)
        passes = (candidate.size.bit_length() + 1) / 2
        sums = n_rows * (pilots.entries_per_row * (0.4 + lanes / 16) + 4) * passes
        search = (
            candidate.size * min(pilots.n_bins, n_rows * pilots.entries_per_row) * (1 + lanes / 2)
        )
        outside = _TREE_COST * (_QUANTILE_LEAVES if pilots.problem.objective.leaf_quantiles else 1)
        return float(n_trees * (outside + sums + search) + 10 * n_rows * n_outputs)

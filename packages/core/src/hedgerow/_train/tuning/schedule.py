"""The learning rates of pilots and of the fit, which are compared by their sum over the rounds.

That sum, the length, says how far boosting has gone whatever the number of rounds.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from hedgerow._params.config import warmth

from .candidates import rounded
from .trials import Trial

#: The highest rate and the greatest length that pay in this many rounds. More rounds bear a greater
#: length, and fewer need a higher rate.
_ROUNDS, _RATE, _LENGTH = 300, 0.36, 60.0
_HIGHEST_RATE: Final = 0.6

#: The share of the length that a whole fit's warm-up takes away.
_LOST: Final = 0.45

#: Gentle first steps pay on a table that bears this length. A shorter fit is gentle throughout.
_LONG: Final = 20.0

#: For labels that are all noise.
_SHORTEST: Final = 0.03

#: The best of all pilots and rounds has this many times the luck of one.
_LUCKIEST: Final = 3

_PILOT_ROUNDS, _PILOT_WARM_UP = 150, 100


class Schedule(NamedTuple):
    learning_rate: float
    warm_up: int


class Planner:
    """Plans the rates of a fit, and of pilots, whose rate rises fast to find any length."""

    def __init__(self, n_rounds: int, own_warm_up: int | None) -> None:
        """Plan a fit of `n_rounds`. `own_warm_up` is its warm-up, if that is not to be chosen."""
        self.n_rounds, self._own_warm_up = n_rounds, own_warm_up
        growth = math.sqrt(n_rounds / _ROUNDS)
        self._highest = min(_RATE / math.sqrt(min(growth, 1)), _HIGHEST_RATE)
        self.longest = _LENGTH * max(growth, 1)
        self.pilot_rounds = min(n_rounds, int(_PILOT_ROUNDS * max(growth, 1)))
        self.pilot = Schedule(rounded(self._highest), min(_PILOT_WARM_UP, n_rounds // 2))
        rates = self.pilot.learning_rate * warmth(np.arange(self.pilot_rounds), self.pilot.warm_up)
        self._lengths = np.cumulative_sum(rates, include_initial=True).tolist()

    def for_rounds(self, n_rounds: int) -> "Planner":
        """Return the planner of the same fit with another number of rounds."""
        return Planner(n_rounds, self._own_warm_up)

    def next_round(self, trial: Trial) -> int | None:
        """Return the round of a pilot's next loss, or None once well past its best."""
        done, lengths = trial.rounds[-1], self._lengths
        if done == self.pilot_rounds or lengths[done] >= 1.25 * lengths[trial.best_round] + 1:
            return None
        return min(done + max(min(6, self.pilot_rounds // 8), done // 7, 1), self.pilot_rounds)

    def length(self, trial: Trial, luck: float) -> float:
        """Return the least length with a loss within `luck` of the best, or less if all is luck."""
        pairs = zip(trial.rounds, trial.losses, strict=True)
        first = next(rounds for rounds, loss in pairs if loss <= trial.loss + luck)
        gain = trial.losses[0] - trial.loss
        doubt = _LUCKIEST * luck / gain if gain > _LUCKIEST * luck else 1.0
        return float(max(self._lengths[first] * (1 - doubt * doubt), _SHORTEST))

    def schedule(self, length: float) -> Schedule:
        """Return the fit's rate and warm-up. The warm-up shrinks before the rate gets too high."""
        n_rounds, length = self.n_rounds, min(length, self.longest)
        warm_up = self._own_warm_up
        if warm_up is None:
            affordable = (n_rounds - length / self._highest) / _LOST
            warm_up = int(max(0, min(n_rounds * min(1, length / _LONG), affordable)))
        # The mean of `warmth` over the rounds that warm up.
        rising = min(warm_up, n_rounds)
        full_rounds = n_rounds - rising + rising * (0.1 + _LOST * rising / max(warm_up, 1))
        return Schedule(rounded(min(length / full_rounds, self._highest)), warm_up)

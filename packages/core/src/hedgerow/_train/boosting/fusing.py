"""Offering whole rounds to the back end, where a round has only the plain steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Final, TypeAlias

import numpy as np

from hedgerow._model import in_turn
from hedgerow._params.config import BoostingConfig
from hedgerow._train.tree.growing_tree import as_trees
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    Array,
    Cuts,
    Floats,
    GrownTrees,
    Objective,
    PlainRounds,
    Sums,
    Trees,
    Words,
)

from .groups import OutputGroup

_ROUNDS_AT_ONCE: Final = 256

#: Where each output has its own tree, it runs this many rounds before the next output does.
_ROUNDS_IN_TURN: Final = 32

_Keeper: TypeAlias = Callable[[int, GrownTrees], None]


def may_fuse(config: BoostingConfig, groups: Sequence[OutputGroup], objective: Objective) -> bool:
    """Return whether a round has only plain steps, with trees that ignore each other's margins."""
    if objective.has_split_gradients or not groups[0].sketch.changes_nothing:
        return False
    has_own_rules = config.reg_alpha or config.gamma or config.max_delta_step
    is_monotone = any(group.leaf_rules.monotone is not None for group in groups)
    return len(groups) == 1 or not (has_own_rules or is_monotone or "multiclass" in objective.tasks)


class FusedRounds:
    """Runs rounds through `offer`, which is `BinnedRows.boost` with its first arguments bound."""

    def __init__(
        self,
        offer: Callable[[PlainRounds, Words, Floats], GrownTrees | None],
        rounds: PlainRounds,
        config: BoostingConfig,
        cuts: Cuts,
    ) -> None:
        self._offer, self._whole, self._config, self._cuts = offer, rounds, config, cuts
        self._n_trees = rounds.margins.shape[1] // rounds.rules.n_outputs
        self._rounds = rounds
        if self._n_trees > 1:
            # One output at a time is copied here, so that the back end sets its memory up once.
            first: dict[str, Any] = {name: own[:, :1].copy() for name, own in _columns(rounds)}
            rule = rounds.quantiles and rounds.quantiles._replace(levels=np.empty(1))
            self._rounds = replace(rounds, **first, quantiles=rule, gradients=None)

    def boost(self, first_round: int, most: int) -> Trees | None:
        """Run from one to `most` rounds, or return None to leave the next round to the core."""
        parts: list[list[Trees]] = [[] for _ in range(self._n_trees)]

        def keep(output: int, grown: GrownTrees) -> None:
            parts[output].append(as_trees(grown, self._cuts, self._rounds.rules))

        if not self.advance(first_round, most, keep):
            return None
        return in_turn(list(map(Trees.concatenate, parts)), 1) if parts[1:] else parts[0][0]

    def advance(self, first_round: int, most: int, keep: _Keeper = lambda *_: None) -> int:
        """Run up to `most` rounds and count them. `keep` gets each output's trees as they come."""
        if self._n_trees == 1:
            numbers = np.arange(first_round, first_round + min(most, _ROUNDS_AT_ONCE))
            return self._offer_rounds(0, numbers, keep)
        numbers = np.arange(first_round, first_round + min(most, _ROUNDS_IN_TURN))
        whole, own = self._whole, self._rounds
        margins = whole.margins.copy()
        for output in range(self._n_trees):
            for name, columns in _columns(whole):
                getattr(own, name)[:, 0] = columns[:, min(output, columns.shape[1] - 1)]
            if own.quantiles and whole.quantiles:
                own.quantiles.levels[0] = whole.quantiles.levels[output]
            left = numbers
            while len(left):
                if not (count := self._offer_rounds(output, left, keep)):
                    return 0
                left = left[count:]
            margins[:, output] = own.margins[:, 0]
        whole.margins[...] = margins
        return len(numbers)

    def _offer_rounds(self, output: int, numbers: Sums, keep: _Keeper) -> int:
        seed, firsts = self._config.random_state, numbers[:, None] * self._n_trees
        keys = tree_keys(seed, firsts + output)[:, :4]
        if output:
            # A round's trees share their sample of the rows.
            keys[:, Purpose.ROWS] = tree_keys(seed, firsts)[:, Purpose.ROWS]
        if (grown := self._offer(self._rounds, keys, self._config.rates(numbers))) is None:
            return 0
        keep(output, grown)
        return len(grown.n_nodes)


def _columns(rounds: PlainRounds) -> list[tuple[str, Array]]:
    """Return the arrays that have a column for each output, or one for all, with their names."""
    names = "labels", "margins", "weights", "loss_settings"
    return [(name, own) for name in names if (own := getattr(rounds, name)) is not None]

"""Offering whole rounds to the back end, where a round has only the plain steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow._model import in_turn
from hedgerow._params.config import BoostingConfig
from hedgerow._train.tree.growing_tree import as_trees
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Cuts, Floats, GrownTrees, NewtonRounds, Sums, Trees, Words

from .groups import OutputGroup

_ROUNDS_AT_ONCE: Final = 256

#: Where each output has its own tree, it runs this many rounds before the next output does.
_ROUNDS_IN_TURN: Final = 32


def may_fuse(config: BoostingConfig, groups: Sequence[OutputGroup], rounds: NewtonRounds) -> bool:
    """Return whether a round has only plain steps, with trees that ignore each other's margins."""
    objective = rounds.objective
    if config.min_samples_leaf > 1:
        return False
    is_plain = groups[0].sketch.changes_nothing and all(
        g.leaf_rules.monotone is None for g in groups
    )
    has_own_rules = config.reg_alpha or config.gamma or config.max_delta_step
    are_apart = len(groups) == 1 or not (has_own_rules or "multiclass" in objective.tasks)
    return bool(objective.built_in_name and not objective.leaf_quantiles and is_plain and are_apart)


class FusedRounds:
    """Runs rounds through `offer`, which is `BinnedRows.boost` with its first arguments bound."""

    def __init__(
        self,
        offer: Callable[[NewtonRounds, Words, Floats], GrownTrees | None],
        rounds: NewtonRounds,
        config: BoostingConfig,
        cuts: Cuts,
    ) -> None:
        self._offer, self._whole, self._config, self._cuts = offer, rounds, config, cuts
        self._n_trees = rounds.margins.shape[1] // rounds.rules.n_outputs
        self._rounds = rounds
        if self._n_trees > 1:
            # One output at a time is copied here, so that the back end sets its memory up once.
            labels, margins, weights = (
                own if own is None else own[:, :1].copy()
                for own in (rounds.labels, rounds.margins, rounds.weights)
            )
            self._rounds = replace(rounds, labels=labels, margins=margins, weights=weights)

    def boost(self, first_round: int, most: int) -> Trees | None:
        """Run from one to `most` rounds, or return None to leave the next round to the core."""
        if self._n_trees == 1:
            return self._trees(0, np.arange(first_round, first_round + min(most, _ROUNDS_AT_ONCE)))
        numbers = np.arange(first_round, first_round + min(most, _ROUNDS_IN_TURN))
        whole, own, grown = self._whole, self._rounds, []
        margins = whole.margins.copy()
        for output in range(self._n_trees):
            own.labels[:, 0], own.margins[:, 0] = whole.labels[:, output], margins[:, output]
            if whole.weights is not None and own.weights is not None:
                own.weights[:, 0] = whole.weights[:, min(output, whole.weights.shape[1] - 1)]
            parts: list[Trees] = []
            while (done := sum(map(len, parts))) < len(numbers):
                if (trees := self._trees(output, numbers[done:])) is None:
                    return None
                parts.append(trees)
            margins[:, output] = own.margins[:, 0]
            grown.append(Trees.concatenate(parts))
        whole.margins[...] = margins
        return in_turn(grown, 1)

    def _trees(self, output: int, numbers: Sums) -> Trees | None:
        seed, firsts = self._config.random_state, numbers[:, None] * self._n_trees
        keys = tree_keys(seed, firsts + output)[:, :4]
        if output:
            # A round's trees share their sample of the rows.
            keys[:, Purpose.ROWS] = tree_keys(seed, firsts)[:, Purpose.ROWS]
        grown = self._offer(self._rounds, keys, self._config.rates(numbers))
        return grown and as_trees(grown, self._cuts, self._rounds.rules)

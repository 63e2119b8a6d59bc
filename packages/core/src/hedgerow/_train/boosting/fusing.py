"""Offering whole rounds to the back end, where a round has only the plain steps.

The back end grows one tree a round. So where each output has a tree, it is shown one at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Final, TypeAlias

import numpy as np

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

from .gradients import RoundGradients, TreeGradients
from .groups import OutputGroup

_ROUNDS_AT_ONCE: Final = 256

#: Where each output has its own tree, at most this many rounds are run in one go.
_ROUNDS_IN_TURN: Final = 32

_Keeper: TypeAlias = Callable[[GrownTrees], None]


def may_fuse(groups: Sequence[OutputGroup], objective: Objective) -> bool:
    """Return whether a round has only plain steps, and its trees the same rules."""

    def limits(group: OutputGroup) -> list[Any]:
        rules = group.leaf_rules
        return [group.max_step, rules.reg_alpha, rules.min_gain, rules.monotone]

    first, *others = groups
    are_alike = all(all(map(np.array_equal, limits(first), limits(own))) for own in others)
    return are_alike and first.sketch.changes_nothing and not objective.has_split_gradients


class FusedRounds:
    """Runs rounds through `offer`, which is `BinnedRows.boost` with its first arguments bound."""

    def __init__(
        self,
        offer: Callable[[PlainRounds, Words, Floats], GrownTrees | None],
        rounds: PlainRounds,
        gradients: RoundGradients,
        config: BoostingConfig,
        cuts: Cuts,
    ) -> None:
        self._offer, self._whole, self._config, self._cuts = offer, rounds, config, cuts
        self._n_trees = rounds.margins.shape[1] // rounds.rules.n_outputs
        if self._n_trees > 1:
            # One output at a time is copied here, so that the back end sets its memory up once.
            first: dict[str, Any] = {name: own[:, :1].copy() for name, own in _columns(rounds)}
            rule = rounds.quantiles and rounds.quantiles._replace(levels=np.empty(1))
            rounds = replace(rounds, **first, quantiles=rule)
        self._gradients = TreeGradients(gradients, self._whole.margins, rounds.margins)
        #: Whether the outputs ignore each other's margins, so that each can run rounds by itself.
        self._are_apart = self._n_trees > 1 and _ignores_other_outputs(rounds.objective)
        if self._n_trees > 1 and not self._are_apart:
            rounds = replace(rounds, objective=None)
        self._rounds = rounds if self._are_apart else replace(rounds, gradients=self._gradients)

    def boost(self, first_round: int, most: int) -> Trees | None:
        """Run from one to `most` rounds, or return None to leave the next round to the core."""
        parts: list[Trees] = []

        def keep(grown: GrownTrees) -> None:
            parts.append(as_trees(grown, self._cuts, self._rounds.rules))

        if not (count := self.advance(first_round, most, keep)):
            return None
        trees = Trees.concatenate(parts) if parts[1:] else parts[0]
        if self._are_apart:
            return trees.take(np.arange(len(trees)).reshape(-1, count).T.ravel())
        return trees

    def advance(self, first_round: int, most: int, keep: _Keeper = lambda _: None) -> int:
        """Run up to `most` rounds and count them. `keep` gets the trees as they are grown."""
        n_trees, whole, own = self._n_trees, self._whole, self._rounds
        count = min(most, _ROUNDS_AT_ONCE if n_trees == 1 else _ROUNDS_IN_TURN)
        numbers = np.arange(first_round * n_trees, (first_round + count) * n_trees)
        if n_trees == 1:
            return self._offer_trees(numbers, keep)
        before = whole.margins.copy()
        for output, left in enumerate(
            numbers.reshape(count, -1).T if self._are_apart else [numbers]
        ):
            if self._are_apart:
                self._show(output)
            while len(left):
                if not (n_grown := self._offer_trees(left, keep)):
                    whole.margins[...] = before
                    return 0
                left = left[n_grown:]
            whole.margins[:, output if self._are_apart else -1] = own.margins[:, 0]
        return count

    def _show(self, output: int) -> None:
        whole, own = self._whole, self._rounds
        for name, columns in _columns(whole):
            getattr(own, name)[:, 0] = columns[:, min(output, columns.shape[1] - 1)]
        if own.quantiles and whole.quantiles:
            own.quantiles.levels[0] = whole.quantiles.levels[output]

    def _offer_trees(self, numbers: Sums, keep: _Keeper) -> int:
        """Offer the trees that have these numbers in the model, and count those that were grown."""
        seed, rounds = self._config.random_state, numbers // self._n_trees
        keys = tree_keys(seed, numbers[:, None])[:, :4]
        if self._n_trees > 1:
            # A round's trees share their sample of the rows.
            keys[:, Purpose.ROWS] = tree_keys(seed, rounds[:, None] * self._n_trees)[
                :, Purpose.ROWS
            ]
        self._gradients.expect(numbers, keys[:, Purpose.ROWS])
        if (grown := self._offer(self._rounds, keys, self._config.rates(rounds))) is None:
            return 0
        keep(grown)
        return len(grown.n_nodes)


def _columns(rounds: PlainRounds) -> list[tuple[str, Array]]:
    """Return the arrays that have a column for each output, or one for all, with their names."""
    names = "labels", "margins", "weights", "loss_settings"
    return [(name, own) for name in names if (own := getattr(rounds, name)) is not None]


def _ignores_other_outputs(objective: Objective | None) -> bool:
    return bool(objective and objective.built_in_name and "multiclass" not in objective.tasks)

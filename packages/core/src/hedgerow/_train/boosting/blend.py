"""A model's rounds, which the members of a blend take in turn. Most models have one member."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._dataset.subsets import side_by_side
from hedgerow._model import FittedModel, in_turn
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import VALUE, Array, HostArray, TreeBackend, Trees

from .booster import Booster
from .replicating import replicated

#: A member runs this many rounds at most before the next one has its turn, or the ranks meet.
_ROUNDS_AT_ONCE: Final = 50

#: Up to this many cells, threads do more for a member each than for one tree together.
_SIDE_BY_SIDE_CELLS: Final = 2**21


class Blend:
    """Boosts each member alone, and gives the model its trees with a share of their leaves.

    The members are a power of two, so that a resumed fit gets each leaf back exactly.
    """

    def __init__(self, fit: BoostingFit, data: Rows, model: FittedModel) -> None:
        """Start the members on `model`: the fit's `start`, with any rounds of a checkpoint."""
        first_round = fit.start.n_rounds
        self._first_round, self._trees_per_round = first_round, model.trees_per_round
        # The user's base margin takes the place of ours.
        is_known = model.n_rounds or fit.train.offsets is not None
        self._ranks, self._own_rows = fit.layout.ranks, slice(None)
        self.is_replicated = False
        if alone := replicated(fit, data):
            self._own_rows = slice(data.first_row, data.first_row + len(data.labels))
            (fit, data), self.is_replicated = alone, True
        self._n_at_once, backends = _shares_for_members(fit, data)
        with self._as_one():
            self.members = [
                Booster(
                    replace(fit, layout=replace(fit.layout, backend=ops)),
                    data if ops is data.ops else replace(data, ops=ops),
                    config.in_weight_units(),
                    scaling=model.scaling,
                    base_margin=model.base_margin if is_known else None,
                )
                for config, ops in zip(fit.members, backends, strict=True)
            ]
        count = len(self.members)
        numbers = np.arange(len(model.trees)).reshape(-1, model.trees_per_round)
        for at, member in enumerate(self.members):
            if first_round:
                Replay(fit.layout, data).add_trees(model.rounds(0, first_round), member.margins)
            if len(own := numbers[first_round + at :: count].ravel()):
                trees = _scaled(model.trees.take(own), count)
                member.replay(member.statistics.as_grown(trees) if member.statistics else trees)

    @property
    def base_margin(self) -> HostArray:
        return self.members[0].base_margin

    def finish(self) -> list[Array]:
        """Return each member's margins on this rank's rows, and let go of its other memory."""
        members, self.members = self.members, []
        return [member.margins[self._own_rows] for member in members]

    def boost(self, first_round: int, most: int) -> Trees:
        """Run from one to `most` of the model's rounds. Every rank runs as many."""
        with self._as_one():
            return self._boost(first_round, most)

    def _as_one(self) -> AbstractContextManager[None]:
        """Have ranks that work alone raise together, as those that share the work do."""
        return self._ranks.together() if self.is_replicated else nullcontext()

    def _boost(self, first_round: int, most: int) -> Trees:
        count, size = len(self.members), self._trees_per_round
        done, turn = divmod(first_round - self._first_round, count)
        if count == 1 and not self.is_replicated:
            return self._rounds_of(self.members[0], done, most)
        if turn or most < count:
            return self._rounds_of(self.members[turn], done, 1)
        n_rounds = min(most // count, _ROUNDS_AT_ONCE)

        def run(member: Booster) -> Trees:
            parts: list[Trees] = []
            while (more := sum(map(len, parts)) // size) < n_rounds:
                parts.append(self._rounds_of(member, done + more, n_rounds - more))
            return Trees.concatenate(parts)

        with ThreadPoolExecutor(self._n_at_once) as pool:
            return in_turn(
                list((pool.map if self._n_at_once > 1 else map)(run, self.members)), size
            )

    def _rounds_of(self, member: Booster, done: int, most: int) -> Trees:
        trees = member.boost(self._first_round + done, most)
        trees = member.statistics.as_sets(trees) if member.statistics else trees
        return _scaled(trees, 1 / len(self.members))


def _shares_for_members(fit: BoostingFit, data: Rows) -> tuple[int, list[TreeBackend]]:
    """Return how many members run at once, and for each the back end with its share of threads."""
    backend, count = fit.layout.backend, len(fit.members)
    is_small = data.n_rows * len(fit.start.schema.features) <= _SIDE_BY_SIDE_CELLS
    # Ranks must meet in one order, and a user's loss may not expect threads.
    is_free = fit.layout.ranks.size == 1 and fit.objective.built_in_name and backend.xp is np
    if count == 1 or not (is_small and is_free and data.table):
        return 1, [backend] * count
    rows, backends = data.table.new_rows(backend), list[TreeBackend]()
    while len(backends) < count:
        shares = side_by_side(backend, rows, count, data.labels.shape[1])
        backends += [ops for ops, _ in shares]
    return len(shares), backends[:count]


def _scaled(trees: Trees, factor: float) -> Trees:
    return trees if factor == 1 else replace(trees, values=trees.values * VALUE(factor) + VALUE(0))

"""From value gradients to the split gradients that choose a tree's structure."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hedgerow.interfaces import INDEX, Array, Floats, HostArray, Mixture, SplitRules, TreeBackend
from hedgerow.interfaces.numerics import draw


@dataclass(frozen=True)
class Sketch:
    """Outputs that keep a lane of their own, and those that share `n_shared` lanes.

    For each tree the latter are dealt out to those lanes at random, with random signs. The sum of
    the lanes' squares, which is what a gain reads, then has the outputs' for its expected value.
    """

    factors: Floats  #: (outputs,) the square root of each one's weight in a gain
    kept: HostArray
    shared: HostArray
    n_shared: int

    @classmethod
    def plan(cls, size: int | None, weights: Floats, signs: HostArray | None) -> Self:
        """Plan which lanes choose the splits. A constrained output is never sketched away."""
        free = np.ones(len(weights), bool) if signs is None else ~signs.any(axis=0)
        if size is None or size >= free.sum():
            size, free = 0, np.zeros_like(free)
        return cls(np.sqrt(weights), np.flatnonzero(~free), np.flatnonzero(free), size)

    @cached_property
    def changes_nothing(self) -> bool:
        return not self.n_shared and bool((self.factors == 1).all())

    def convert(self, per_output: Floats, otherwise: float) -> Floats:
        """Convert a limit on each output's gradient or step to a limit on each lane's."""
        factors = self.factors[self.kept]
        own = per_output[self.kept] * np.where(factors > 0, factors, 1.0)
        return np.concatenate((own, np.full(self.n_shared, otherwise)))

    def rules_for(self, rules: SplitRules) -> SplitRules:
        signs = rules.monotone
        if signs is not None:
            signs = np.ascontiguousarray(np.pad(signs[:, self.kept], ((0, 0), (0, self.n_shared))))
        return replace(rules, reg_alpha=self.convert(rules.reg_alpha, 0.0), monotone=signs)

    def apply(self, backend: TreeBackend, gradients: Array, key: np.uint64) -> Array:
        """Return the sketched (rows, lanes): `gradients` itself if there is nothing to do.

        `gradients` may come without Hessians.
        """
        if self.changes_nothing:
            return gradients
        draws = draw(key, self.shared)
        dealt = np.argsort(draws)
        signed = np.where(draws & 1, -1.0, 1.0) * self.factors[self.shared]
        hands = [dealt[lane :: self.n_shared] for lane in range(self.n_shared)]
        hessians = np.arange(len(self.factors), gradients.shape[1])
        shares = np.full(len(hessians), 1 / max(len(hessians), 1) if self.n_shared else 1.0)
        sizes = [1] * len(self.kept) + [len(hand) for hand in hands]
        sizes += [len(hessians)] if self.n_shared and len(hessians) else [1] * len(hessians)
        mixture = Mixture(
            offsets=np.cumsum([0, *sizes]),
            columns=np.concatenate((self.kept, *(self.shared[h] for h in hands), hessians)).astype(
                INDEX
            ),
            factors=np.concatenate((self.factors[self.kept], *(signed[h] for h in hands), shares)),
        )
        return backend.mix_columns(gradients, mixture)

"""What a node may split on, and between which bounds its leaves must stay."""

from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, Indices, SplitRules, Sums
from hedgerow.interfaces.formulas import allow_interactions, child_limits, newton_step


@dataclass(frozen=True)
class Constraints:
    """The bounds on the steps of the outputs that choose splits. Monotone signs are rules."""

    max_step: Floats  #: (outputs,) infinity for no bound

    def root_bounds(self, rules: SplitRules) -> Floats | None:
        """Return the root's (2, outputs) bounds, or None where the plain score applies."""
        steps = self.max_step
        bounded = rules.monotone is not None or np.isfinite(steps).any() or rules.reg_alpha.any()
        return np.stack((-steps, steps)) if bounded else None


class NodeLimits:
    """The constraints of each node of one tree, as it grows."""

    def __init__(
        self, constraints: Constraints, groups: Flags | None, rules: SplitRules, units: Floats
    ) -> None:
        self._rules, self._units, self._groups = rules, units, groups
        self._root_bounds = constraints.root_bounds(rules)
        self._bounds: dict[int, Floats] = {}
        self._paths: dict[int, list[int]] = {0: []}

    def bounds(self, nodes: Indices) -> Floats | None:
        """Return the (nodes, 2, outputs) bounds, or None where the plain score applies."""
        if self._root_bounds is None:
            return None
        return np.stack([self._bounds.get(node, self._root_bounds) for node in nodes.tolist()])

    def allowed(self, nodes: Indices) -> Flags | None:
        """Flag the features on each node's path, and those of the groups that hold them all."""
        if self._groups is None:
            return None
        allowed = np.empty((len(nodes), self._groups.shape[1]), bool)
        for own, node in zip(allowed, nodes.tolist(), strict=True):
            allow_interactions(self._groups, self._paths[node], own)
        return allowed

    def split(self, parents: Indices, children: Indices, features: Sums, totals: Sums) -> None:
        """Pass each parent's limits on to its left and right child, which come in turn."""
        if self._groups is not None:
            origins = zip(parents.repeat(2).tolist(), features.repeat(2).tolist(), strict=True)
            for child, (parent, feature) in zip(children.tolist(), origins, strict=True):
                self._paths[child] = [*self._paths[parent], feature]
        rules = self._rules
        if rules.monotone is not None and (bounds := self.bounds(parents)) is not None:
            sides = (totals[0::2], totals[1::2], totals[0::2] + totals[1::2])
            lanes = slice(rules.hessian_lanes.stop)
            left, right, both = (
                newton_steps((sums * self._units)[:, lanes], rules.reg_lambda, rules.reg_alpha)
                for sums in sides
            )
            narrowed = child_bounds(bounds, rules.monotone[features], left, right, both)
            self._bounds.update(zip(children.tolist(), narrowed, strict=True))


def newton_steps(sums: Floats, reg_lambda: float, reg_alpha: Floats) -> Floats:
    """Return the (nodes, outputs) Newton steps of (nodes, lanes) sums."""
    gradients, hessians = sums[:, : len(reg_alpha)], sums[:, len(reg_alpha) :]
    return np.asarray(newton_step(gradients, hessians, reg_lambda, reg_alpha))


def child_bounds(
    bounds: Floats, signs: HostArray, left: Floats, right: Floats, both: Floats
) -> Floats:
    """Return (2 * splits, 2, outputs) bounds that keep sibling subtrees in monotone order."""
    limits = child_limits(bounds[:, 0], bounds[:, 1], signs, left, right, both)
    return np.stack(limits, axis=1).reshape(-1, *bounds.shape[1:])

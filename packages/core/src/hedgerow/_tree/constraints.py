"""What a node may split on, and between which bounds its leaves must stay."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, Indices, SplitRules, Sums


@dataclass(frozen=True)
class Constraints:
    """For the lanes that choose a tree's splits. Their monotone signs are in the rules."""

    max_step: Floats  #: (outputs,) infinity for no bound
    groups: Flags | None  #: (groups, features): the features that may meet on one path

    @cached_property
    def caps_steps(self) -> bool:
        return bool(np.isfinite(self.max_step).any())


class NodeLimits:
    """The constraints of each node of one tree, as it grows."""

    def __init__(self, constraints: Constraints, rules: SplitRules, units: Floats) -> None:
        self._rules, self._units, self._groups = rules, units, constraints.groups
        steps = constraints.max_step
        bounded = rules.monotone is not None or constraints.caps_steps or any(rules.reg_alpha)
        self._root_bounds = np.stack((-steps, steps)) if bounded else None
        self._bounds: dict[int, Floats] = {}
        self._paths: dict[int, list[int]] = {0: []}

    def bounds(self, nodes: Indices) -> Floats | None:
        """(nodes, 2, outputs), or None where the plain score applies."""
        if self._root_bounds is None:
            return None
        return np.stack([self._bounds.get(node, self._root_bounds) for node in nodes.tolist()])

    def allowed(self, nodes: Indices) -> Flags | None:
        """(nodes, features): those on a node's path, and those of the groups that hold them all."""
        if self._groups is None:
            return None
        allowed = np.ones((len(nodes), self._groups.shape[1]), bool)
        for own, node in zip(allowed, nodes.tolist(), strict=True):
            if path := self._paths[node]:
                own[:] = self._groups[self._groups[:, path].all(axis=1)].any(axis=0)
                own[path] = True
        return allowed

    def split(self, parents: Indices, children: Indices, features: Sums, totals: Sums) -> None:
        """`children` and their `totals` are the left and right of each parent in turn."""
        if self._groups is not None:
            origins = zip(parents.repeat(2).tolist(), features.repeat(2).tolist(), strict=True)
            for child, (parent, feature) in zip(children.tolist(), origins, strict=True):
                self._paths[child] = [*self._paths[parent], feature]
        rules = self._rules
        if rules.monotone is not None and (bounds := self.bounds(parents)) is not None:
            sides = (totals[0::2], totals[1::2], totals[0::2] + totals[1::2])
            left, right, both = (
                newton_steps(sums * self._units, rules.reg_lambda, rules.reg_alpha)
                for sums in sides
            )
            narrowed = child_bounds(bounds, rules.monotone[features], left, right, both)
            self._bounds.update(zip(children.tolist(), narrowed, strict=True))


def newton_steps(sums: Floats, reg_lambda: float, reg_alpha: Floats) -> Floats:
    """(nodes, outputs) from (nodes, lanes). An output with no curvature in a node stays put."""
    gradients, hessians = sums[:, : len(reg_alpha)], sums[:, len(reg_alpha) :]
    shrunk = gradients - gradients.clip(-reg_alpha, reg_alpha) if any(reg_alpha) else gradients
    curvature = hessians + reg_lambda
    return -shrunk / np.where(curvature > 0, curvature, np.inf)


def child_bounds(
    bounds: Floats, signs: HostArray, left: Floats, right: Floats, both: Floats
) -> Floats:
    """(2 * splits, 2, outputs): bounds that keep each pair of subtrees in the order of `signs`.

    They meet halfway between the children's steps or, if those are out of order, at the parent's.
    """
    low, high = bounds[:, 0], bounds[:, 1]
    left, right, both = (np.clip(steps, low, high) for steps in (left, right, both))
    middle = np.where((right - left) * signs < 0, both, (left + right) / 2)
    children = np.repeat(bounds, 2, axis=0)
    for side, rising in enumerate((signs, -signs)):
        children[side::2, 0] = np.where(rising < 0, middle, low)
        children[side::2, 1] = np.where(rising > 0, middle, high)
    return children

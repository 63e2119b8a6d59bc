"""The one grower: any number of outputs, any back end, any layout."""

from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np

from hedgerow._params.config import TreeConfig
from hedgerow.interfaces import INDEX, Words
from hedgerow.interfaces.numerics import ordered_sum

from .constraints import Constraints, NodeLimits
from .frontier import GROW_POLICIES
from .growing_tree import GrowingTree
from .quantising import SplitGradients
from .sampling import FeatureSampler, Purpose
from .search import Nodes, SplitContext, TreeSearch


class Grower:
    def __init__(self, config: TreeConfig, n_rows: int) -> None:
        self._config = config
        self._max_depth = config.max_depth or n_rows
        self._max_leaves = min(config.max_leaves or n_rows, n_rows)
        #: Set from another thread, when nobody waits for the tree any more.
        self.interrupted = False

    def grow(
        self,
        context: SplitContext,
        constraints: Constraints,
        gradients: SplitGradients,
        keys: Words,
    ) -> GrowingTree:
        """Choose a tree's splits."""
        root = _start_root(context, gradients, keys)
        if fraction := self._config.min_weight_fraction_leaf:
            rules = context.rules
            hessians = (root.totals[0] * gradients.units)[rules.hessian_lanes]
            weight = float(ordered_sum(hessians)) / len(hessians)
            least = max(rules.min_child_weight, fraction * weight)
            context = replace(context, rules=replace(rules, min_child_weight=least))
        tree = GrowingTree(root, gradients.units, context.cuts)
        sampler = FeatureSampler(self._config, len(context.cuts.bins), keys)
        limits = NodeLimits(constraints, context.rules, gradients.units)
        search = TreeSearch(context, sampler, limits, gradients, self._config.widest_level)

        frontier = GROW_POLICIES[self._config.grow_policy]()
        frontier.push(root, search.root(root, keep=self._max_depth > 1))
        while frontier and tree.n_leaves < self._max_leaves:
            if self.interrupted:
                raise CancelledError
            parents, splits = frontier.pop(self._max_leaves - tree.n_leaves)
            own = context.layout.partition(context.rows, parents.ids, tree.n_nodes, splits)
            children = tree.split(parents, splits)
            if children.depth < self._max_depth and tree.n_leaves < self._max_leaves:
                limits.split(parents.ids, children.ids, splits.feature, children.totals)
                counts = context.layout.row_ranks.allreduce(own)
                keep = children.depth + 1 < self._max_depth
                frontier.push(children, search.children(parents.ids, children, counts, keep))
        return tree


def _start_root(context: SplitContext, gradients: SplitGradients, keys: Words) -> Nodes:
    """Quantise the gradients, and return the root."""
    own = context.rows.start_tree(
        gradients.values,
        gradients.scales,
        context.rules.n_outputs,
        gradients.bits,
        gradients.sample,
    )
    totals = context.layout.row_ranks.allreduce(own)[None]
    return Nodes(np.zeros(1, INDEX), keys[Purpose.NODES, None], totals, 0)

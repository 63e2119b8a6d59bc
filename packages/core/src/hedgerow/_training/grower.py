"""The one grower: any number of outputs, any back end, any layout."""

from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np

from hedgerow.interfaces import INDEX, Words
from hedgerow.interfaces.numerics import ordered_sum

from .constraints import Constraints, NodeLimits
from .draft import Draft
from .frontier import GROW_POLICIES
from .quantising import SplitGradients
from .sampling import FeatureSampler, Purpose
from .search import Nodes, Searcher, TreeSearch
from .settings import TreeSettings


class Grower:
    def __init__(self, settings: TreeSettings, n_rows: int) -> None:
        self._settings = settings
        self._max_depth = settings.max_depth or n_rows
        self._max_leaves = min(settings.max_leaves or n_rows, n_rows)
        #: Set from another thread, when nobody waits for the tree any more.
        self.interrupted = False

    def grow(
        self, searcher: Searcher, constraints: Constraints, gradients: SplitGradients, keys: Words
    ) -> Draft:
        """Choose a tree's splits."""
        root = _plant(searcher, gradients, keys)
        if fraction := self._settings.min_weight_fraction_leaf:
            rules = searcher.rules
            hessians = (root.totals[0] * gradients.units)[rules.hessian_lanes]
            weight = float(ordered_sum(hessians)) / len(hessians)
            least = max(rules.min_child_weight, fraction * weight)
            searcher = replace(searcher, rules=replace(rules, min_child_weight=least))
        tree = Draft(root, gradients.units, searcher.cuts)
        sampler = FeatureSampler(self._settings, len(searcher.cuts.bins), keys)
        limits = NodeLimits(constraints, searcher.rules, gradients.units)
        search = TreeSearch(searcher, sampler, limits, gradients, self._settings.widest_level)

        frontier = GROW_POLICIES[self._settings.grow_policy]()
        frontier.push(root, search.root(root, keep=self._max_depth > 1))
        while frontier and tree.n_leaves < self._max_leaves:
            if self.interrupted:
                raise CancelledError
            parents, splits = frontier.pop(self._max_leaves - tree.n_leaves)
            counts = searcher.layout.partition(searcher.rows, parents.ids, tree.n_nodes, splits)
            children = tree.split(parents, splits)
            if children.depth < self._max_depth and tree.n_leaves < self._max_leaves:
                limits.split(parents.ids, children.ids, splits.feature, children.totals)
                keep = children.depth + 1 < self._max_depth
                frontier.push(children, search.children(parents.ids, children, counts, keep))
        return tree


def _plant(searcher: Searcher, gradients: SplitGradients, keys: Words) -> Nodes:
    """Quantise the gradients, and return the root."""
    own = searcher.rows.start_tree(
        gradients.values,
        gradients.scales,
        searcher.rules.n_outputs,
        gradients.bits,
        gradients.sample,
    )
    totals = searcher.layout.row_ranks.allreduce(own)[None]
    return Nodes(np.zeros(1, INDEX), keys[Purpose.NODES, None], totals, 0)

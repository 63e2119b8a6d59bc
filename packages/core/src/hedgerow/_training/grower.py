"""The one grower: any number of outputs, any back end, any layout."""

import numpy as np

from hedgerow.interfaces import INDEX, Array, Floats, Words

from .constraints import Constraints, NodeLimits
from .draft import Draft
from .fixed_point import scales_for
from .frontier import GROW_POLICIES
from .sampling import FeatureSampler, Purpose
from .search import Nodes, Searcher, TreeSearch
from .settings import TreeSettings

#: Magnitudes below this share of the largest keep three bits or fewer out of sixteen.
_COARSE = 2.0**-12


class Grower:
    def __init__(self, settings: TreeSettings, n_rows: int) -> None:
        self._settings = settings
        self._max_depth = settings.max_depth or n_rows
        self._max_leaves = min(settings.max_leaves or n_rows, n_rows)

    def grow(
        self,
        searcher: Searcher,
        constraints: Constraints,
        gradients: Array,
        magnitudes: Floats,
        sample: Array | None,
        keys: Words,
    ) -> Draft:
        """Choose a tree's splits from (rows, lanes) gradients with these global magnitudes."""
        root, units = _plant(searcher, gradients, magnitudes, sample, keys)
        tree = Draft(root, units, searcher.cuts)
        sampler = FeatureSampler(self._settings, len(searcher.cuts.bins), keys)
        limits = NodeLimits(constraints, searcher.rules, units)
        widest_level = min(self._max_leaves, 2 ** min(self._max_depth - 1, 32))
        search = TreeSearch(searcher, sampler, limits, units, widest_level)

        frontier = GROW_POLICIES[self._settings.grow_policy]()
        frontier.push(root, search.root(root, keep=self._max_depth > 1))
        while frontier and tree.n_leaves < self._max_leaves:
            parents, splits = frontier.pop(self._max_leaves - tree.n_leaves)
            counts = searcher.layout.partition(searcher.rows, parents.ids, tree.n_nodes, splits)
            children = tree.split(parents, splits)
            if children.depth < self._max_depth and tree.n_leaves < self._max_leaves:
                limits.split(parents.ids, children.ids, splits.feature, children.totals)
                keep = children.depth + 1 < self._max_depth
                frontier.push(children, search.children(parents.ids, children, counts, keep))
        return tree


def _plant(
    searcher: Searcher, gradients: Array, magnitudes: Floats, sample: Array | None, keys: Words
) -> tuple[Nodes, Floats]:
    """Quantise the gradients. Returns the root, and what one step of each lane is worth."""
    ranks, backend = searcher.layout.row_ranks, searcher.layout.backend
    nonzero, coarse = ranks.allreduce(backend.count_small(gradients, magnitudes * _COARSE))
    bits = 32 if (2 * coarse > nonzero).any() else 16
    scales = scales_for(magnitudes, bits - 1)
    own = searcher.rows.start_tree(gradients, scales, searcher.rules.n_outputs, bits, sample)
    totals = ranks.allreduce(own)[None]
    return Nodes(np.zeros(1, INDEX), keys[Purpose.NODES, None], totals, 0), 1 / scales

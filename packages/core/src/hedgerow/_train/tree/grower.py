"""The one grower: any number of outputs, any back end, any layout."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from hedgerow._params.config import TreeConfig
from hedgerow.interfaces import INDEX, Array, Flags, GrownTrees, Growth, Indices, Trees, Words
from hedgerow.interfaces.numerics import ordered_sum

from .child_sizes import ChildSizes
from .constraints import Constraints, NodeLimits
from .frontier import BestFirst, DepthWise
from .growing_tree import GrowingTree, as_trees
from .quantising import SplitGradients
from .sampling import FeatureSampler, Purpose, feature_counts
from .search import Nodes, SplitContext, TreeSearch


class _StartedTree(NamedTuple):
    """A tree that has only its root."""

    context: SplitContext
    limits: NodeLimits
    gradients: SplitGradients
    root: Nodes
    keys: Words


class Grower:
    def __init__(
        self, config: TreeConfig, shape: tuple[int, int], groups: Flags | None, budget: int
    ) -> None:
        """Prepare for all ranks' (rows, features), with `budget` bytes for histograms."""
        self._config, (n_rows, n_features) = config, shape
        tree_features, level_features, node_features = feature_counts(config, n_features)
        self.growth = Growth(
            max_depth=config.max_depth or n_rows,
            max_leaves=min(config.max_leaves or n_rows, n_rows),
            best_first=config.grow_policy == "lossguide",
            tree_features=tree_features,
            level_features=level_features,
            node_features=node_features,
            groups=groups,
            histogram_budget=budget,
            check_cancelled=partial(_check_cancelled, cancelled := Event()),
            random_thresholds=config.random_thresholds,
        )
        #: From another thread: give up the tree that is growing.
        self.cancel = cancelled.set
        self._sizes = ChildSizes(n_rows)

    def grow(
        self,
        context: SplitContext,
        constraints: Constraints,
        gradients: SplitGradients,
        keys: Words,
    ) -> tuple[Trees, Indices, Array]:
        """Grow a tree with empty leaves. Return it, its leaves' numbers and each row's leaf."""
        return next(self.grow_together([context], constraints, [gradients], [keys]))

    def grow_together(
        self,
        contexts: Sequence[SplitContext],
        constraints: Constraints,
        gradients: Sequence[SplitGradients],
        keys: Sequence[Words],
    ) -> Iterator[tuple[Trees, Indices, Array]]:
        """Grow several trees at once, whose contexts differ only in their `tree_batch` view."""
        trees = [
            self._start_tree(constraints, *own)
            for own in zip(contexts, gradients, keys, strict=True)
        ]
        for tree, grown in zip(trees, self._offer(trees), strict=True):
            context, row_nodes = tree.context, None
            if grown is None:
                grown, row_nodes = self._batch_by_batch(*tree)
            leaves = (grown.left == 0).nonzero()[0].astype(INDEX)
            row_nodes = context.rows.row_nodes(leaves) if row_nodes is None else row_nodes
            yield as_trees(grown, context.cuts, context.rules), leaves, row_nodes

    def _start_tree(
        self,
        constraints: Constraints,
        context: SplitContext,
        gradients: SplitGradients,
        keys: Words,
    ) -> _StartedTree:
        root, rules = self._start_root(context, gradients, keys), context.rules
        if fraction := self._config.min_weight_fraction_leaf:
            hessians = (root.totals[0] * gradients.units)[rules.hessian_lanes]
            weight = float(ordered_sum(hessians)) / len(hessians)
            least = max(rules.min_child_weight, fraction * weight)
            context = replace(context, rules=replace(rules, min_child_weight=least))
        if gradients.least_gain > rules.min_gain:
            context = replace(context, rules=replace(context.rules, min_gain=gradients.least_gain))
        limits = NodeLimits(constraints, self.growth.groups, context.rules, gradients.units)
        return _StartedTree(context, limits, gradients, root, keys)

    def _offer(self, trees: Sequence[_StartedTree]) -> list[GrownTrees | None]:
        """Offer the trees to the back end's fused path. It returns None for those it declines."""
        first = trees[0].context
        if first.layout.ranks.size > 1:
            return [None] * len(trees)
        roots = [
            context.search_of(root, gradients.units, None, limits.bounds(root.ids))
            for context, limits, gradients, root, _ in trees
        ]
        views, keys = [t.context.rows for t in trees], np.array([t.keys[:4] for t in trees])
        pure = all(tree.gradients.indicators for tree in trees)
        return first.rows.grow_trees(views, first.evaluator, self.growth, roots, keys, pure)

    def _batch_by_batch(
        self,
        context: SplitContext,
        limits: NodeLimits,
        gradients: SplitGradients,
        root: Nodes,
        keys: Words,
    ) -> tuple[GrownTrees, Array]:
        """Grow a tree in the core's own loop, which a back end's fused path must match."""
        growth, layout = self.growth, context.layout
        tree = GrowingTree(root, gradients.units, context.cuts)
        sampler = FeatureSampler(layout.backend, growth, len(context.cuts.bins), keys)
        search = TreeSearch(context, sampler, limits, gradients, growth)

        frontier = (BestFirst if growth.best_first else DepthWise)(growth.max_leaves)
        frontier.push(root, search.root(root, keep=growth.max_depth > 1))
        while batch := frontier.pop():
            growth.check_cancelled()
            parents, splits = batch
            own = layout.partition(context.rows, parents.ids, tree.n_nodes, splits)
            children = tree.split(parents, splits)
            is_open = children.depths < growth.max_depth
            if frontier.wants_children and is_open.any():
                limits.split(parents.ids, children.ids, splits.feature, children.totals)
                children, pairs = children.take(is_open.nonzero()[0]), is_open[::2]
                hessians = children.totals[:, context.rules.hessian_lanes]
                counts = self._sizes.of(layout.row_ranks, own[pairs], hessians)
                keep = int(children.depths.min()) + 1 < growth.max_depth
                frontier.push(children, search.children(parents.ids[pairs], children, counts, keep))

        (grown, numbers), ops = tree.finish(frontier.kept), layout.backend
        row_nodes = context.rows.row_nodes(tree.leaves())
        if numbers is not None:
            row_nodes = ops.xp.take(ops.to_device(numbers), row_nodes)
        return grown, row_nodes

    def _start_root(self, context: SplitContext, gradients: SplitGradients, keys: Words) -> Nodes:
        """Quantise the gradients, and return the root."""
        own = context.rows.start_tree(
            gradients.values,
            gradients.scales,
            context.rules.n_outputs,
            gradients.bits,
            gradients.sample,
        )
        totals, zero = self._sizes.root_totals(context.layout.row_ranks, own), np.zeros(1, INDEX)
        return Nodes(zero, keys[Purpose.NODES, None], totals[None], zero)


def _check_cancelled(cancelled: Event) -> None:
    if cancelled.is_set():
        raise CancelledError

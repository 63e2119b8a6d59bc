"""One batch of a forest's trees after another, on one thread."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._dataset.class_weights import fixed_class_weights, with_class_weights
from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._objectives.losses import SquaredError
from hedgerow._params.config import ForestConfig
from hedgerow._train.tree.constraints import Constraints
from hedgerow._train.tree.grower import Grower
from hedgerow._train.tree.leaves import leaf_means, leaf_sums, make_monotone
from hedgerow._train.tree.quantising import SplitGradients
from hedgerow._train.tree.sampling import Purpose, poisson_limits, sample_limits, tree_keys
from hedgerow._train.tree.search import SplitContext
from hedgerow._train.tree.sketching import Sketch
from hedgerow.interfaces import (
    VALUE,
    Array,
    BinnedRows,
    Cuts,
    Floats,
    Indices,
    SplitEvaluator,
    Trees,
    Words,
)

from .lanes import COUNT_BITS, Lanes

_MAX_COUNT = 2**COUNT_BITS - 1


@dataclass(frozen=True)
class ForestContext:
    """What all the trees of a forest have in common."""

    config: ForestConfig
    cuts: Cuts
    evaluator: SplitEvaluator
    budget: int  #: bytes of histograms for each tree that is growing
    means: Floats  #: (outputs,) for a tree whose sample has no label
    most_at_once: int  #: trees in a batch


class ForestTreeBuilder:
    """Grows trees on rows with labels in [-1, 1], and with any class weights that all trees use."""

    def __init__(
        self, forest: ForestContext, layout: Layout, binned: BinnedRows, rows: Rows
    ) -> None:
        self._forest, self._rows, config = forest, rows, forest.config
        weights = rows.output_weights
        weights = np.ones(len(forest.means)) if weights is None else weights
        self._sketch = Sketch.plan(config.split_outputs, weights, config.signs)
        # The labels serve as gradients, so a step in the search is their mean, negated.
        signs = None if config.signs is None else -config.signs
        rules = self._sketch.rules_for(config.split_rules(0.0, np.zeros(len(weights)), signs, 0.0))
        self._context = SplitContext(layout, binned, forest.cuts, forest.evaluator, rules, 0.0)
        self._constraints = Constraints(np.full(rules.n_outputs, np.inf))
        self._grower = Grower(config, (rows.n_rows, len(forest.cuts.bins)), None, forest.budget)
        self._lanes = self._lanes_of(rows)
        self._zeros = rows.ops.xp.zeros(rows.labels.shape, dtype=VALUE)
        views = binned.tree_batch(
            forest.evaluator, self._grower.growth, self._lanes.count, forest.most_at_once
        )
        self._contexts = [replace(self._context, rows=view) for view in views]
        self.batch_size = len(views)

    def sample(self, number: int) -> Array | None:
        """Return how often this tree draws each row, as (rows, 1), or None for once each."""
        rows, config = self._rows, self._forest.config
        keys, sample = tree_keys(config.random_state, number), None
        if config.bootstrap_mean is not None:
            limits = poisson_limits(config.bootstrap_mean, _MAX_COUNT)
            sample = rows.sample(int(keys[Purpose.BOOTSTRAP]), limits)
        if config.subsample < 1:
            drawn = rows.sample(int(keys[Purpose.ROWS]), sample_limits(config.subsample))
            sample = drawn if sample is None else sample * drawn
        return sample

    def grow(self, numbers: range) -> Iterator[tuple[Trees, Array, Array | None]]:
        """Yield up to `batch_size` trees, each with every row's node in it and with its `sample`.

        The nodes are valid until the next tree.
        """
        samples = [self.sample(number) for number in numbers]
        keys = [tree_keys(self._forest.config.random_state, number) for number in numbers]
        rows, gradients = zip(*map(self._start, samples, keys), strict=True)
        contexts = self._contexts[: len(numbers)]
        grown = self._grower.grow_together(contexts, self._constraints, gradients, keys)
        for own, sample, (tree, leaves, row_nodes) in zip(rows, samples, grown, strict=True):
            yield (
                self._with_leaves(tree, own.reweighted(sample), leaves, row_nodes),
                row_nodes,
                sample,
            )

    def interrupt(self) -> None:
        """Give up the trees that are growing. Another thread calls this."""
        self._grower.cancel()

    def _start(self, sample: Array | None, keys: Words) -> tuple[Rows, SplitGradients]:
        """Return one tree's rows, with its class weights, and its gradients."""
        rows, lanes = self._rows, self._lanes
        if self._forest.config.balances_each_tree:
            by_class = fixed_class_weights(rows.reweighted(sample), "balanced")
            rows = with_class_weights(rows, by_class)
            lanes = self._lanes_of(rows)
        return rows, lanes.for_tree(sample, keys[Purpose.SKETCH])

    def _with_leaves(self, tree: Trees, rows: Rows, leaves: Indices, row_nodes: Array) -> Trees:
        weights = rows.weights
        # At a margin of zero these are the weighted labels, negated, and the weights.
        terms = rows.ops.gradients(SquaredError(), rows.labels, self._zeros, weights)
        # One scale for all, so that the mean of ones is exactly one.
        heaviest = 1.0 if weights is None else rows.magnitudes(weights).max()
        sums = leaf_sums(rows, terms, np.full(terms.shape[1], heaviest), row_nodes, leaves)
        means = -leaf_means(tree, sums, -self._forest.means)
        if (signs := self._forest.config.signs) is not None:
            means = make_monotone(tree, means, signs)
        return replace(tree, values=np.clip(means, -1, 1).astype(VALUE) + VALUE(0))

    def _lanes_of(self, rows: Rows) -> Lanes:
        counts_rows = bool(self._context.rules.min_child_rows)
        return Lanes(rows, self._sketch, counts_rows)

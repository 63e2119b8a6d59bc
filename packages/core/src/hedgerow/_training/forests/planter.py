"""One tree of a forest after another, on one thread."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow._objectives.losses import SquaredError
from hedgerow.interfaces import (
    VALUE,
    Array,
    BinnedRows,
    Cuts,
    Floats,
    SplitEvaluator,
    SplitRules,
    Task,
    Trees,
)

from ..constraints import Constraints
from ..fixed_point import Rows, weighed
from ..grower import Grower
from ..layout import Layout
from ..leaves import leaf_means, leaf_sums
from ..sampling import Purpose, poisson_limits, sample_limits, tree_keys
from ..search import Searcher
from ..settings import ForestSettings, TreeSettings
from ..sketching import Sketch
from .class_weights import balancing, with_class_weights
from .lanes import COUNT_BITS, Lanes

_MAX_COUNT = 2**COUNT_BITS - 1


@dataclass(frozen=True)
class Nursery:
    """What all the trees of a forest have in common."""

    settings: ForestSettings
    tree_settings: TreeSettings
    task: Task
    cuts: Cuts
    evaluator: SplitEvaluator
    budget: int  #: bytes of histograms for each tree that is growing
    means: Floats  #: (outputs,) for a tree whose sample has no label


class Planter:
    """`rows` have labels within [-1, 1], and their class weights unless those vary by tree."""

    def __init__(self, nursery: Nursery, layout: Layout, binned: BinnedRows, rows: Rows) -> None:
        self._nursery, self._rows, settings = nursery, rows, nursery.settings
        weights = rows.output_weights
        weights = np.ones(len(nursery.means)) if weights is None else weights
        self._sketch = Sketch.plan(settings.split_outputs, weights, None)
        n_lanes = len(self._sketch.kept) + self._sketch.n_shared
        rules = SplitRules(
            reg_lambda=0.0,
            reg_alpha=np.zeros(n_lanes),
            monotone=None,
            min_gain=0.0,
            min_child_weight=settings.min_child_weight,
            max_cat_to_onehot=settings.max_cat_to_onehot,
            max_cat_threshold=settings.max_cat_threshold,
            cat_smooth=settings.cat_smooth,
            min_cat_weight=settings.min_cat_weight,
            min_child_rows=settings.min_samples_leaf if settings.min_samples_leaf > 1 else 0,
        )
        self._searcher = Searcher(
            layout, binned, nursery.cuts, nursery.evaluator, rules, nursery.budget, 0.0
        )
        self._constraints = Constraints(np.full(n_lanes, np.inf), None)
        self._grower = Grower(nursery.tree_settings, rows.n_rows)
        self._lanes = self._lanes_of(rows)
        self._zeros = rows.ops.xp.zeros(rows.labels.shape, dtype=VALUE)

    def sample(self, number: int) -> Array | None:
        """(rows, 1): how often the tree draws each row; None for once each."""
        rows, settings = self._rows, self._nursery.settings
        keys, sample = tree_keys(settings.random_state, number), None
        place = rows.first_row, rows.labels.shape[0]
        if settings.bootstrap_mean is not None:
            limits = poisson_limits(settings.bootstrap_mean, _MAX_COUNT)
            sample = rows.ops.sample_rows(int(keys[Purpose.BOOTSTRAP]), *place, limits)
        if settings.subsample < 1:
            limits = sample_limits(settings.subsample)
            drawn = rows.ops.sample_rows(int(keys[Purpose.ROWS]), *place, limits)
            sample = drawn if sample is None else sample * drawn
        return sample

    def grow(self, number: int, sample: Array | None) -> tuple[Trees, Array]:
        """The tree, and each row's node in it, which is valid until the next tree."""
        rows, lanes, nursery = self._rows, self._lanes, self._nursery
        if isinstance(nursery.settings.class_weight, str):
            one_hot = nursery.task == "multiclass"
            rows = with_class_weights(rows, balancing(_drawn(rows, sample), one_hot), one_hot)
            lanes = self._lanes_of(rows)
        keys = tree_keys(nursery.settings.random_state, number)
        gradients = lanes.for_tree(sample, keys[Purpose.SKETCH])
        draft = self._grower.grow(self._searcher, self._constraints, gradients, keys)

        tree, leaves = draft.structure(self._searcher.rules)
        row_nodes = self._searcher.rows.row_nodes(leaves)
        weights = _drawn(rows, sample).weights
        # At a margin of zero these are the weighted labels, negated, and the weights.
        terms = rows.ops.gradients(SquaredError(), rows.labels, self._zeros, weights)
        # One scale for all, so that the mean of ones is exactly one.
        heaviest = 1.0 if weights is None else rows.magnitudes(weights).max()
        sums = leaf_sums(rows, terms, np.full(terms.shape[1], heaviest), row_nodes, leaves)
        means = -leaf_means(tree, sums, -nursery.means)
        return replace(tree, values=np.clip(means, -1, 1).astype(VALUE) + VALUE(0)), row_nodes

    def interrupt(self) -> None:
        """From another thread: give up the tree that is growing."""
        self._grower.interrupted = True

    def _lanes_of(self, rows: Rows) -> Lanes:
        counts_rows = bool(self._searcher.rules.min_child_rows)
        return Lanes(rows, self._sketch, self._nursery.task != "regression", counts_rows)


def _drawn(rows: Rows, sample: Array | None) -> Rows:
    return rows if sample is None else replace(rows, weights=weighed(rows, sample))

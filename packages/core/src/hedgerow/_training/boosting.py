"""One round of boosting after another."""

from dataclasses import replace

import numpy as np

from hedgerow._model import TargetScaling, initial_margins
from hedgerow._objectives import CallableObjective
from hedgerow.interfaces import (
    VALUE,
    Array,
    DataError,
    Floats,
    HostArray,
    Objective,
    SplitEvaluator,
    SplitRules,
    Sums,
    Trees,
)

from .cuts import find_cuts
from .datasets import Dataset
from .fixed_point import Rows, scales_for, sum_bits
from .grower import Grower
from .layout import Layout, node_values
from .sampling import Purpose, row_limit, tree_keys
from .scaling import scaled_rows, split_rules
from .search import Searcher
from .settings import BoostingSettings, TreeSettings

_LARGEST_LEAF = float(np.finfo(VALUE).max)


class Booster:
    """The training rows with their margins, and what it takes to add a tree to them."""

    def __init__(
        self,
        layout: Layout,
        data: Dataset,
        n_categories: Sums,
        objective: Objective,
        evaluator: SplitEvaluator,
        settings: BoostingSettings,
        tree_settings: TreeSettings,
        scaling: TargetScaling,
        base_margin: HostArray | None,
    ) -> None:
        backend = layout.backend
        self._layout = layout
        self._features = data.features
        self._objective = objective
        self._settings = settings
        self._rows = rows = _favour_positives(scaled_rows(data.rows, scaling), settings)
        self._rules = split_rules(settings, scaling)

        cuts = find_cuts(layout, data.features, rows.n_rows, n_categories, settings.max_bin)
        self._binned = backend.bin_rows(data.features, cuts, layout.columns.start)
        budget = -int(layout.ranks.allreduce(np.array([-backend.histogram_budget]), "max")[0])
        searcher = Searcher(layout, self._binned, cuts, evaluator, self._rules, budget)
        self._grower = Grower(searcher, tree_settings, rows.n_rows)

        if base_margin is None:
            base_margin = objective.base_margin(rows).astype(VALUE) + VALUE(0)
        self.base_margin = base_margin
        self._margins = initial_margins(backend, base_margin, rows.labels.shape[0])

    def replay(self, trees: Trees) -> None:
        """Add trees that an earlier fit grew."""
        self._layout.add_trees(trees, self._features, self._margins)

    def boost(self, round_number: int) -> Trees:
        """Grow a tree on the present gradients, and add it to the margins."""
        backend, rows = self._layout.backend, self._rows
        keys = tree_keys(self._settings.random_state, round_number)
        sample, weights = None, rows.weights
        if self._settings.subsample < 1:
            sample = backend.sample_rows(
                int(keys[Purpose.ROWS]),
                rows.first_row,
                rows.labels.shape[0],
                row_limit(self._settings.subsample),
            )
            # Not a product, in which a device may flush a subnormal weight.
            weights = sample if weights is None else backend.xp.where(sample > 0, weights, sample)
        gradients = self._gradients(weights)
        magnitudes = rows.magnitudes(gradients)
        if not np.isfinite(magnitudes).all():
            with self._layout.ranks.together():
                raise DataError(
                    f"The objective {self._objective.name} gave a gradient or Hessian that is not "
                    f"finite in float32, in round {round_number}. Check the objective and the "
                    "weights, or lower learning_rate."
                )

        draft = self._grower.grow(gradients, magnitudes, sample, keys)

        leaves = draft.leaves()
        row_nodes = self._binned.row_nodes(leaves)
        scales = scales_for(magnitudes, sum_bits(rows.n_rows))
        sums = backend.fixed_sums(gradients, scales, row_nodes, draft.n_nodes)[leaves]
        steps = _newton_steps(rows.collective.allreduce(sums) / scales, self._rules)
        if float(abs(steps).max()) * self._settings.learning_rate > _LARGEST_LEAF:
            with self._layout.ranks.together():
                raise DataError(
                    f"Training diverged in round {round_number}: a leaf is too large for float32. "
                    "Lower learning_rate, or set max_delta_step."
                )
        tree = draft.finish(steps * self._settings.learning_rate, self._rules.n_outputs)
        backend.add_leaves(self._margins, row_nodes, node_values(tree))
        return tree

    def _gradients(self, weights: Array | None) -> Array:
        layout, labels = self._layout, self._rows.labels
        if isinstance(self._objective, CallableObjective):
            return self._objective.lanes(
                layout.backend, layout.ranks, labels, self._margins, weights
            )
        return layout.backend.gradients(self._objective, labels, self._margins, weights)


def _favour_positives(rows: Rows, settings: BoostingSettings) -> Rows:
    if settings.scale_pos_weight == 1:
        return rows
    xp = rows.ops.xp

    def reweigh(labels: Array, weights: Array | None) -> Array:
        positive = xp.astype(labels, xp.float64)
        factors = positive * settings.scale_pos_weight + (1.0 - positive)
        if weights is not None:
            factors = factors * xp.astype(weights, xp.float64)
        return xp.astype(factors, xp.float32)

    return replace(rows, weights=rows.ops.map_rows(reweigh, rows.labels, rows.weights))


def _newton_steps(sums: Floats, rules: SplitRules) -> Floats:
    """(leaves, outputs) from (leaves, lanes). An output with no curvature in a leaf stays put."""
    gradients, hessians = sums[:, : rules.n_outputs], sums[:, rules.n_outputs :]
    shrunk = gradients - np.clip(gradients, -rules.reg_alpha, rules.reg_alpha)
    curvature = hessians + rules.reg_lambda
    steps = -shrunk / np.where(curvature > 0, curvature, np.inf)
    return np.clip(steps, -rules.max_step, rules.max_step)

"""One round of boosting after another."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from hedgerow._model import TargetScaling, contiguous, initial_margins
from hedgerow._objectives import CallableObjective
from hedgerow.interfaces import (
    INDEX,
    VALUE,
    Array,
    DataError,
    Floats,
    HostArray,
    Objective,
    SplitEvaluator,
    Sums,
    Trees,
    Words,
)
from hedgerow.interfaces.numerics import ordered_sum

from .binning import TREE_METHODS
from .constraints import newton_steps
from .datasets import Dataset
from .fixed_point import Rows, weighed
from .groups import OutputGroup, output_groups
from .grower import Grower
from .layout import Layout, node_values
from .leaves import leaf_sums, make_monotone, residual_quantiles
from .quantising import rounded
from .sampling import Purpose, sample_limits, tree_keys
from .scaling import scaled_rows
from .search import Searcher
from .settings import BoostingSettings, TreeSettings

_LARGEST_LEAF = float(np.finfo(VALUE).max)


class Booster:
    """The training rows with their margins, and what it takes to add trees to them."""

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
        self._layout, self._features, self._evaluator = layout, data.features, evaluator
        self._objective = objective = objective.scaled(scaling.scale)
        self._settings = settings
        self._rows = rows = _favour_positives(scaled_rows(data.rows, scaling), settings)
        self._groups = output_groups(settings, objective, scaling.scale, rows.output_weights)
        self._levels = np.resize(objective.leaf_quantiles, len(scaling.scale))
        self._bins = TREE_METHODS[settings.tree_method](
            layout, data, n_categories, settings.max_bin
        )
        self._budget = layout.histogram_budget()
        self._first_hessian = _hessian_at_base_rate(rows) if settings.fading_lambda else None
        self._grower = Grower(tree_settings, rows.n_rows)

        n_rows, zeros = rows.labels.shape[0], np.zeros(len(scaling.scale), VALUE)
        if base_margin is None and objective.leaf_quantiles:
            root = backend.xp.zeros(n_rows, dtype=INDEX), np.zeros(1, INDEX)
            start = initial_margins(backend, zeros, n_rows)
            base_margin = residual_quantiles(rows, start, *root, self._levels)[0]
        elif base_margin is None:
            base_margin = objective.base_margin(rows)
        self.base_margin = base_margin.astype(VALUE) + zeros
        self._margins = initial_margins(backend, self.base_margin, n_rows)
        if data.offsets is not None:
            xp = backend.xp
            self._margins = xp.astype(
                xp.astype(self._margins, xp.float64) + data.offsets, xp.float32
            )

    def replay(self, trees: Trees) -> None:
        """Add trees that an earlier fit grew."""
        self._layout.add_trees(trees, self._features, self._margins)

    def boost(self, round_number: int) -> Trees:
        """Grow a round's trees on the present gradients, and add them to the margins."""
        self._round_number = round_number
        backend, xp, rows = self._layout.backend, self._layout.backend.xp, self._rows
        n_trees, seed = len(self._groups), self._settings.random_state
        keys = [tree_keys(seed, round_number * n_trees + tree) for tree in range(n_trees)]
        sample = None
        if self._settings.subsample < 1:
            key, limits = int(keys[0][Purpose.ROWS]), sample_limits(self._settings.subsample)
            sample = backend.sample_rows(key, rows.first_row, rows.labels.shape[0], limits)
            rows = replace(rows, weights=weighed(rows, sample))
        gradients = self._gradients(rows.weights)
        if n_trees == 1:
            return self._add_tree(self._groups[0], rows, self._margins, gradients, sample, keys[0])

        trees = []
        for output, group in enumerate(self._groups):
            lanes = np.array([output, min(n_trees + output, gradients.shape[1] - 1)])
            own = xp.ascontiguousarray(xp.take(gradients, backend.to_device(lanes), axis=1))
            some = rows.of_outputs(group.outputs)
            with contiguous(backend, self._margins, group.outputs) as margins:
                trees.append(self._add_tree(group, some, margins, own, sample, keys[output]))
        return Trees.concatenate(trees)

    def _gradients(self, weights: Array | None) -> Array:
        layout, objective, labels = self._layout, self._objective, self._rows.labels
        if isinstance(objective, CallableObjective):
            return objective.lanes(layout.backend, layout.ranks, labels, self._margins, weights)
        return layout.backend.gradients(objective, labels, self._margins, weights)

    def _add_tree(
        self,
        group: OutputGroup,
        rows: Rows,
        margins: Array,
        gradients: Array,
        sample: Array | None,
        keys: Words,
    ) -> Trees:
        layout, backend = self._layout, self._layout.backend
        magnitudes = self._finite_magnitudes(gradients)
        if self._first_hessian:
            hessian = float(self._rows.column_sums(gradients)[-1])
            group = group.with_lambda(self._settings.reg_lambda * hessian / self._first_hessian)
        group, lanes = self._split_gradients(group, gradients, keys)
        largest = magnitudes if lanes is gradients else self._finite_magnitudes(lanes)
        n_outputs = group.split_rules.n_outputs
        cuts, binned = self._bins.for_tree(lanes, n_outputs)
        cost = 0.0
        if self._settings.cat_penalty and cuts.has_many_categories:
            cost = self._settings.cat_penalty * _noise(rows, lanes, n_outputs)
        searcher = Searcher(
            layout, binned, cuts, self._evaluator, group.split_rules, self._budget, cost
        )
        quantised = rounded(rows, lanes, largest, sample)
        draft = self._grower.grow(searcher, group.constraints, quantised, keys)

        (tree, leaves), rules = draft.structure(group.split_rules), group.leaf_rules
        row_nodes = binned.row_nodes(leaves)
        if self._objective.leaf_quantiles:
            steps = residual_quantiles(
                rows, margins, row_nodes, leaves, self._levels[group.outputs]
            )
        else:
            sums = leaf_sums(rows, gradients, magnitudes, row_nodes, leaves)
            steps = newton_steps(sums, rules.reg_lambda, rules.reg_alpha)
        steps = steps.clip(-group.max_step, group.max_step)
        if rules.monotone is not None:
            steps = make_monotone(tree, steps, rules.monotone)
        if float(abs(steps).max()) * self._settings.learning_rate > _LARGEST_LEAF:
            self._fail(
                "a leaf is too large for float32. Lower learning_rate, or set max_delta_step"
            )
        tree = replace(tree, values=(steps * self._settings.learning_rate).astype(VALUE) + VALUE(0))
        backend.add_leaves(margins, row_nodes, node_values(tree))
        return tree

    def _split_gradients(
        self, group: OutputGroup, gradients: Array, keys: Words
    ) -> tuple[OutputGroup, Array]:
        layout, objective = self._layout, self._objective
        if isinstance(objective, CallableObjective) and objective.has_split_gradients:
            n_outputs = group.leaf_rules.n_outputs
            lanes, count = objective.split_lanes(layout.backend, layout.ranks, gradients, n_outputs)
            return group.with_lanes(count), lanes
        return group, group.sketch.apply(layout.backend, gradients, keys[Purpose.SKETCH])

    def _finite_magnitudes(self, gradients: Array) -> Floats:
        magnitudes = self._rows.magnitudes(gradients)
        if not np.isfinite(magnitudes).all():
            self._fail(
                f"the objective {self._objective.name} gave a gradient or Hessian that is not "
                "finite in float32. Check the objective and the weights, or lower learning_rate"
            )
        return magnitudes

    def _fail(self, cause: str) -> NoReturn:
        """For a cause that every rank finds."""
        with self._layout.ranks.together():
            raise DataError(f"In round {self._round_number}, {cause}.")


def _hessian_at_base_rate(rows: Rows) -> float:
    """Of a binary target. It rests on the labels alone, so that a resumed fit finds the same."""
    rate = float(rows.column_means(lambda labels: labels)[0])
    return float(rows.total_weights[0]) * rate * (1 - rate)


def _noise(rows: Rows, lanes: Array, n_outputs: int) -> float:
    """The gain that a split at random would have, on average."""
    xp = rows.ops.xp

    def squared(some: Array) -> Array:
        wide = xp.astype(some, xp.float64)
        return wide * wide

    squares = rows.column_sums(rows.ops.map_rows(squared, lanes))[:n_outputs]
    hessians = rows.column_sums(lanes)[n_outputs:]
    return float(ordered_sum(squares / np.where(hessians > 0, hessians, np.inf)))


def _favour_positives(rows: Rows, settings: BoostingSettings) -> Rows:
    if settings.scale_pos_weight == 1:
        return rows
    xp = rows.ops.xp

    def factors(labels: Array) -> Array:
        positive = xp.astype(labels, xp.float64)
        return positive * settings.scale_pos_weight + (1.0 - positive)

    return replace(rows, weights=weighed(rows, rows.ops.map_rows(factors, rows.labels)))

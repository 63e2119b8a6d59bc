"""One round of boosting after another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from hedgerow._dataset.class_weights import favour_positives
from hedgerow._dataset.rows import Rows, sum_bits
from hedgerow._dataset.scaling import scaled_rows
from hedgerow._model import TargetScaling, contiguous, initial_margins
from hedgerow._objectives.losses import SquaredError
from hedgerow._params.config import BoostingConfig
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.constraints import newton_steps
from hedgerow._train.tree.grower import Grower
from hedgerow._train.tree.leaves import (
    leaf_sums,
    make_monotone,
    quantile_rule,
    quantile_steps,
    residual_quantiles,
)
from hedgerow._train.tree.pruning import node_totals
from hedgerow._train.tree.quantising import have_weight, rounded, with_row_counts
from hedgerow._train.tree.replay import Replay
from hedgerow._train.tree.sampling import Purpose, sample_limits, tree_keys
from hedgerow._train.tree.search import SplitContext
from hedgerow.interfaces import (
    INDEX,
    VALUE,
    Array,
    BinnedRows,
    Cuts,
    Floats,
    HostArray,
    Objective,
    PlainRounds,
    Trees,
    Words,
)
from hedgerow.interfaces.formulas import faded_lambda, noise_gain
from hedgerow.interfaces.numerics import ordered_sum

from .approx import HessianBins
from .category_statistics import CategoryStatistics, takes_statistics
from .fusing import FusedRounds, may_fuse
from .gradients import RoundGradients, lanes_of
from .groups import OutputGroup, output_groups
from .leaf_sizes import LeafSizes

_LARGEST_LEAF = float(np.finfo(VALUE).max)


class Booster:
    """The training rows with their margins, and what it takes to add trees to them.

    With `statistics`, its trees split on that wider table.
    """

    def __init__(
        self,
        fit: BoostingFit,
        data: Rows,
        config: BoostingConfig,
        scaling: TargetScaling,
        base_margin: HostArray | None,
    ) -> None:
        """Boost `data` with one member's `config`. A `base_margin` of None is found here."""
        layout, backend, n_features = fit.layout, fit.layout.backend, len(fit.start.schema.features)
        self._objective = objective = fit.objective.scaled(scaling.scale)
        self._rows = rows = favour_positives(scaled_rows(data, scaling), config.scale_pos_weight)
        self._quantiles = quantile_rule(objective, rows.n_rows, len(scaling.scale))
        self._start_margins(base_margin, data.offsets)

        self.statistics, table, as_stored = None, data.table, None
        if config.cat_statistics and table and takes_statistics(table.cuts.bins).any():
            gradients = objective.weighted_lanes(rows, self.margins)
            self.statistics = wider = CategoryStatistics(
                layout, table, rows, gradients, config.random_state
            )
            as_stored = Replay(layout, data) if config.min_samples_leaf > 1 else None
            layout, config = wider.layout, wider.config_for(config)
            n_features = len(wider.table.cuts.bins)
            self._rows = rows = replace(rows, table=wider.table, source=None)

        if as_stored is None:
            config = _counting_by_hessians(config, objective, rows)
        self._layout, self._evaluator, self._config = layout, fit.job.evaluator, config
        self._groups = output_groups(config, objective, scaling.scale, rows.output_weights)
        self._bins_for: Callable[[Array, int], tuple[Cuts, BinnedRows]]
        self._binned = binned = rows.table.new_rows(backend) if rows.table else None
        if rows.table and binned:
            fixed = rows.table.cuts, binned
            self._bins_for = lambda lanes, n_outputs: fixed
        else:
            self._bins_for = HessianBins(rows.read_values(layout), rows, config.max_bin).for_tree
        self._leaf_sizes = None
        if self.statistics and as_stored:
            as_grown = Replay(layout, rows, binned)
            self._leaf_sizes = LeafSizes(self.statistics, rows, as_stored, as_grown)
        self._first_hessian = _hessian_at_base_rate(rows) if config.fading_lambda else None
        self._n_features = n_features
        limits = sample_limits(config.subsample) if config.subsample < 1 else None
        is_shared = self._gains_by_sharing_gradients()
        self._gradients = RoundGradients(objective, rows, self.margins, limits, is_shared)
        self._start_grower()

    def _start_grower(self) -> None:
        config, shape = self._config, (self._rows.n_rows, self._n_features)
        self._grower = Grower(config, shape, config.usable_groups, self._layout.histogram_budget())
        self._fused = self._fused_rounds()

    def _start_margins(self, base_margin: HostArray | None, offsets: Array | None) -> None:
        rows, backend = self._rows, self._rows.ops
        n_rows, zeros = rows.labels.shape[0], np.zeros(rows.labels.shape[1], VALUE)
        if base_margin is None and self._quantiles:
            row_nodes, root = backend.xp.zeros(n_rows, dtype=INDEX), np.zeros(1, INDEX)
            start = initial_margins(backend, zeros, n_rows)
            base_margin = residual_quantiles(rows, start, row_nodes, root, self._quantiles.levels)[
                0
            ]
        elif base_margin is None:
            base_margin = self._objective.base_margin(rows)
        self.base_margin = base_margin.astype(VALUE) + zeros
        self.margins = initial_margins(backend, self.base_margin, n_rows)
        if offsets is not None:
            wide = backend.xp.astype(self.margins, backend.xp.float64) + offsets
            self.margins = backend.xp.astype(wide, backend.xp.float32)

    def has_repeatable_gradients(self, on_any_shards: bool) -> bool:
        """Return whether the objective gives the same gradients when it is asked again.

        With `on_any_shards`, it must also give them to a row whichever others are beside it.
        """
        rows, ops, lanes_of = self._rows, self._rows.ops, self._objective.weighted_lanes
        first = ops.to_host(lanes_of(rows, self.margins)).copy()
        is_same = np.array_equal(first, ops.to_host(lanes_of(rows, self.margins)))
        if on_any_shards:
            half = (len(first) + 1) // 2
            some = rows.subset(np.arange(len(first)) < half)
            is_same &= np.array_equal(
                first[:half], ops.to_host(lanes_of(some, self.margins[:half]))
            )
        return all(rows.ranks.allgather_objects(is_same))

    def replay(self, trees: Trees) -> None:
        """Add trees as `boost` gave them."""
        Replay(self._layout, self._rows, self._binned).add_trees(trees, self.margins)

    def boost(self, first_round: int, most: int) -> Trees:
        """Run from one to `most` rounds, and add their trees to the margins."""
        if (end := self._config.constrained_rounds) is not None and first_round < end:
            most = min(most, end - first_round)
        elif end is not None:
            self._config = replace(self._config, feature_groups=None, constrained_rounds=None)
            self._start_grower()
        if first_round == 0 and (offsets := self._rows.offsets) is not None:
            intercept = self._objective.intercept(self._rows, offsets)
            if intercept is not None:
                return self._first_round_with(intercept)
        if self._fused is not None and (trees := self._fused.boost(first_round, most)) is not None:
            return trees
        # A back end that declines once would go on declining, or the fit is about to fail.
        self._fused = None
        return self._one_round(first_round)

    def advance(self, first_round: int, most: int) -> int:
        """Do as `boost` does for a caller that wants only the margins, and count the rounds."""
        is_plain = first_round and self._config.constrained_rounds is None
        if is_plain and self._fused and (count := self._fused.advance(first_round, most)):
            return count
        return len(self.boost(first_round, most)) // len(self._groups)

    def _first_round_with(self, intercept: Floats) -> Trees:
        """Run a round with this constant in its leaves, since XGBoost would drop a base score."""
        backend, xp = self._layout.backend, self._layout.backend.xp
        start = xp.astype(self.margins, xp.float64)
        self.margins[...] = xp.astype(start + backend.to_device(intercept), xp.float32)
        trees = self._one_round(0)
        by_tree = intercept.reshape(len(trees), -1)
        constants = by_tree.repeat((trees.n_nodes + 1) // 2, axis=0)
        trees = replace(trees, values=(trees.values + constants).astype(VALUE) + VALUE(0))
        # So that the margins are rounded as those of a resumed fit are.
        self.margins[...] = xp.astype(start, xp.float32)
        self.replay(trees)
        return trees

    def _fused_rounds(self) -> FusedRounds | None:
        config, rows, table, group = self._config, self._rows, self._rows.table, self._groups[0]
        if self._layout.ranks.size > 1 or table is None or self._binned is None:
            return None
        if self._leaf_sizes or not may_fuse(self._groups, self._objective):
            return None
        rounds = PlainRounds(
            objective=self._objective,
            loss_settings=self._objective.loss_settings(self.margins.shape[1]),
            labels=rows.labels,
            weights=rows.weights,
            has_weight=have_weight(rows) if group.split_rules.min_child_rows else None,
            margins=self.margins,
            sample_limits=self._gradients.sample_limits,
            rules=group.split_rules,
            bounds=group.constraints.root_bounds(group.split_rules),
            max_step=group.max_step,
            quantiles=self._quantiles,
            first_hessian=self._first_hessian,
            cat_penalty=self._cat_penalty(table.cuts),
            sum_bits=sum_bits(rows.n_rows),
        )
        offer = partial(self._binned.boost, self._evaluator, self._grower.growth)
        return FusedRounds(offer, rounds, self._gradients, config, table.cuts)

    def _gains_by_sharing_gradients(self) -> bool:
        """Return whether, under column split, a rank keeps gradients for only a part of the rows.

        The ranks then send each other the split gradients. That costs less than computing them
        again only if a sketch has made them narrow.
        """
        (group, *others), objective = self._groups, self._objective
        # A user's function may rest on seeing all rows.
        if self._rows.peers.size == 1 or others or objective.built_in_name is None:
            return False
        return 2 * (group.split_rules.n_outputs + 1) <= group.leaf_rules.n_outputs

    def _one_round(self, round_number: int) -> Trees:
        self._round_number = round_number
        backend, xp = self._layout.backend, self._layout.backend.xp
        n_trees, seed = len(self._groups), self._config.random_state
        keys = [tree_keys(seed, round_number * n_trees + tree) for tree in range(n_trees)]
        rows, margins, gradients, sample = self._gradients.of_round(int(keys[0][Purpose.ROWS]))
        if n_trees == 1:
            return self._add_tree(self._groups[0], rows, margins, gradients, sample, keys[0])

        trees = []
        for output, group in enumerate(self._groups):
            lanes = np.array(lanes_of(output, n_trees, gradients))
            own = xp.ascontiguousarray(xp.take(gradients, backend.to_device(lanes), axis=1))
            some = rows.of_outputs(group.outputs)
            with contiguous(backend, self.margins, group.outputs) as margins:
                trees.append(self._add_tree(group, some, margins, own, sample, keys[output]))
        return Trees.concatenate(trees)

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
        magnitudes = self._finite_magnitudes(rows, gradients)
        if self._first_hessian:
            hessian = float(rows.column_sums(gradients)[-1])
            group = group.with_lambda(
                faded_lambda(self._config.reg_lambda, hessian, self._first_hessian)
            )
        group, lanes = self._split_gradients(group, gradients, keys)
        largest = magnitudes if lanes is gradients else self._finite_magnitudes(rows, lanes)
        n_outputs, quantised = group.split_rules.n_outputs, rounded(rows, lanes, largest, sample)
        if self._gradients.is_shared:
            parts = rows.collective.allgather(backend.to_host(lanes))
            quantised = replace(quantised, values=backend.to_device(np.concatenate(parts)))
        cuts, binned = self._bins_for(quantised.values, n_outputs)
        if group.split_rules.min_child_rows:
            quantised = with_row_counts(quantised, self._rows)
        if cost := self._cat_penalty(cuts):
            cost *= _noise(rows, lanes, n_outputs)
        context = SplitContext(layout, binned, cuts, self._evaluator, group.split_rules, cost)
        grow = partial(
            self._grower.grow, constraints=group.constraints, gradients=quantised, keys=keys
        )
        sizes = self._leaf_sizes
        tree, leaves, row_nodes = grow(context) if sizes is None else sizes.grow(grow, context)

        rules = group.leaf_rules
        row_nodes = self._rows.part(row_nodes) if self._gradients.is_shared else row_nodes
        if sizes is not None:
            sums = leaf_sums(rows, gradients, magnitudes, row_nodes, leaves)
            hessians = sums[:, rules.n_outputs :]
            tree = replace(tree, cover=node_totals(tree, ordered_sum(hessians) / hessians.shape[1]))
        if rule := self._quantiles:
            rule = rule._replace(levels=rule.levels[group.outputs])
            steps = quantile_steps(rows, margins, row_nodes, leaves, rule)
        else:
            sums = leaf_sums(rows, gradients, magnitudes, row_nodes, leaves)
            steps = newton_steps(sums, rules.reg_lambda, rules.reg_alpha)
        steps = steps.clip(-group.max_step, group.max_step)
        if rules.monotone is not None:
            steps = make_monotone(tree, steps, rules.monotone)
        rate = float(self._config.rates(np.array(self._round_number)))
        if float(abs(steps).max()) * rate > _LARGEST_LEAF:
            self._fail(
                "a leaf is too large for float32. Lower learning_rate, or set max_delta_step"
            )
        tree = replace(tree, values=(steps * rate).astype(VALUE) + VALUE(0))
        backend.add_leaves(margins, row_nodes, tree.node_values())
        return tree

    def _cat_penalty(self, cuts: Cuts) -> float:
        """Return `cat_penalty`, or zero if no split would pay it, to save a pass over the rows."""
        return self._config.cat_penalty * (cuts.most_levels > self._config.max_cat_to_onehot)

    def _split_gradients(
        self, group: OutputGroup, gradients: Array, keys: Words
    ) -> tuple[OutputGroup, Array]:
        if self._objective.has_split_gradients:
            n_outputs = group.leaf_rules.n_outputs
            lanes, count = self._objective.split_lanes(self._rows, gradients, n_outputs)
            return group.with_lanes(count), lanes
        return group, group.sketch.apply(self._layout.backend, gradients, keys[Purpose.SKETCH])

    def _finite_magnitudes(self, rows: Rows, gradients: Array) -> Floats:
        magnitudes = rows.magnitudes(gradients)
        if not np.isfinite(magnitudes).all():
            self._fail(
                f"the objective {self._objective.name} gave a gradient or Hessian that is not "
                "finite in float32. Check the objective and the weights, or lower learning_rate"
            )
        return magnitudes

    def _fail(self, cause: str) -> NoReturn:
        """Raise for a cause that every rank has found."""
        self._rows.refuse(f"In round {self._round_number}, {cause}.")


def _counting_by_hessians(
    config: BoostingConfig, objective: Objective, rows: Rows
) -> BoostingConfig:
    """Let `min_child_weight` count the rows where every Hessian is 1, which saves a lane."""
    is_unit = objective.built_in_name == SquaredError.name and rows.weights is None
    if config.min_samples_leaf == 1 or not is_unit:
        return config
    least = max(config.min_child_weight, float(config.min_samples_leaf))
    return replace(config, min_child_weight=least, min_samples_leaf=1)


def _hessian_at_base_rate(rows: Rows) -> float:
    """Return a binary target's Hessian sum from its labels alone, which a resumed fit has too."""
    rate = float(rows.column_means(lambda labels: labels)[0])
    return float(rows.total_weights[0]) * rate * (1 - rate)


def _noise(rows: Rows, lanes: Array, n_outputs: int) -> float:
    """Return the gain that a split at random would have, on average."""
    xp = rows.ops.xp

    def squared(some: Array) -> Array:
        wide = xp.astype(some, xp.float64)
        return wide * wide

    squares = rows.column_sums(rows.ops.map_rows(squared, lanes))[:n_outputs]
    hessians = rows.column_sums(lanes)[n_outputs:]
    return float(ordered_sum(noise_gain(squares, hessians)))

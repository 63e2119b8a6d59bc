"""Running whole rounds of boosting in compiled code: the memory and steps of `kernels.boosting`."""

import time
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    VALUE,
    Floats,
    GrownTrees,
    PlainRounds,
    SplitCandidates,
    Words,
)

from .fused_trees import FusedTrees, doubled
from .kernels import boosting, leaf_steps, round_steps, steps
from .kernels.compiling import fixed_if_narrow
from .kernels.vectors import WIDTH
from .kernels.workspace import Workspace
from .memory import aligned_empty, aligned_zeros
from .objectives import compiled_loss, softmax_memory
from .periods import period_of
from .team import SLICE

_PLANNER_FIELDS: Final = """
    largest counts totals noise leaf_sums terms scales limits sum_scales sum_bits reg_lambda
    first_hessian cat_penalty rates max_step allowance keys n_trees n_kept results leaves
    steps values has_quantiles weight_scale asks_for_gradients n_counted
"""
_STEP_FIELDS: Final = {
    steps.SAMPLE: "sample sample_limits row_weights weights",
    steps.GRADIENTS: """
        labels margins weights fixed_outputs lanes lane_bits largest_bits powers rule loss_settings
    """,
    steps.QUANTISE: """
        lanes scales limit limits sample gradients counts totals periods coarse has_weight n_counted
    """,
    steps.SUM_NOISE: "lanes sum_scales cat_penalty noise periods",
    steps.SUM_LEAVES: "lanes sum_scales fixed_lanes leaves row_nodes leaf_sums",
    steps.ADD_LEAVES: "margins fixed_outputs row_nodes values leaves has_quantiles",
    steps.LEAF_QUANTILES: """
        labels margins weights weight_scale leaves steps items buckets levels far least_far_rows
    """,
    steps.MAKE_MONOTONE: "steps bounds hessians",
}
_GIVEN_FIELDS: Final = "lane_bits largest_bits"

#: The trees of one call have room for this many times the nodes of one.
_KEPT_TREES: Final = 32

#: And for this many trees.
_MOST_TREES: Final = 256

#: With more rows, waking the helpers again costs nothing beside a round.
_MOST_ROWS_TO_LINGER: Final = 2**17


class FusedRounds:
    def __init__(self, trees: FusedTrees, rounds: PlainRounds, n_lanes: int) -> None:
        """Prepare for `n_lanes` gradients and Hessians, which a count of rows is not among."""
        self.rounds, self._trees, self._n_lanes = rounds, trees, n_lanes
        self._loss, rule = compiled_loss(rounds.objective, rounds.weights), rounds.quantiles
        n_rows, n_outputs = rounds.margins.shape
        self._lanes = aligned_empty(n_rows * n_lanes, VALUE)
        sampled, counted = rounds.sample_limits is not None, rounds.has_weight
        given = None if rounds.weights is None or not self._loss else rounds.weights.reshape(-1)
        sample = np.empty(n_rows, VALUE) if sampled else None
        by_shard, n_nodes = len(trees.rows.shards), len(trees.job.nodes)
        period = period_of(n_lanes)
        largest = aligned_zeros((by_shard, 1, period), VALUE)
        self._fields: dict[str, Any] = {
            "labels": rounds.labels.reshape(-1),
            "margins": rounds.margins.reshape(-1),
            "lanes": self._lanes,
            "lane_bits": self._lanes.view(np.int32),
            "row_nodes": trees.rows.spare.view(INDEX),
            # `weights` are the round's: the sample, times `row_weights` if there are any.
            "sample": sample,
            "sample_limits": rounds.sample_limits,
            "row_weights": np.empty(0, VALUE) if given is None else given,
            "weights": sample if given is None else np.empty_like(given) if sampled else given,
            "has_weight": np.empty(0, bool) if counted is None else counted.reshape(-1),
            "asks_for_gradients": self._loss is None,
            "rule": (self._loss and self._loss.rule) or 0,
            "loss_settings": rounds.loss_settings,
            "fixed_outputs": fixed_if_narrow(n_outputs),
            "fixed_lanes": fixed_if_narrow(n_lanes),
            # What each shard finds, and its working memory.
            "largest": largest,
            "largest_bits": largest.view(np.int32),
            "counts": aligned_zeros((by_shard, 2, period), np.uint32),
            "totals": aligned_zeros((by_shard, 1, period), np.int64),
            "n_counted": np.zeros((by_shard, 1, 1), np.int64),
            "noise": aligned_zeros((by_shard, 2, period), np.int64),
            "periods": aligned_empty((by_shard, 2, period), np.float64),
            "coarse": aligned_empty((by_shard, period), VALUE),
            "powers": np.stack([softmax_memory(n_outputs)] * by_shard),
            "terms": np.zeros(n_outputs + WIDTH),
            "hessians": np.zeros(n_outputs + WIDTH),
            # For leaves that are quantiles.
            "has_quantiles": rule is not None,
            **(rule._asdict() if rule else {}),
            "weight_scale": np.empty(1),
            "items": np.empty(n_rows if rule else 0, np.int64),
            "buckets": aligned_empty((trees.team.n_threads, leaf_steps.BUCKETS), np.int64),
            # By lane: to integer steps, the coarse gradients, and to sums of values and of squares.
            "scales": np.empty(n_lanes),
            "limits": np.empty(n_lanes),
            "sum_scales": np.empty((2, n_lanes)),
            "sum_bits": rounds.sum_bits,
            "reg_lambda": float(rounds.rules.reg_lambda),
            "first_hessian": float(rounds.first_hessian or 0),
            "cat_penalty": float(rounds.cat_penalty),
            "rates": np.empty(0),
            "max_step": np.array(rounds.max_step),
            "allowance": SLICE / 2,
            "keys": np.empty((0, 4), np.uint64),
            "n_trees": 0,
            "n_kept": 0,
            "results": self._new_results(n_nodes * _KEPT_TREES),
            **self._by_node(n_nodes),
        }
        self._planner = Workspace(**self._some(_PLANNER_FIELDS), bits=16, small_sums=True)
        trees.team.bind(steps.BOOST, boosting.boost, [self._planner])
        self._bind_row_steps()

    def boost(self, keys: Words, rates: Floats) -> GrownTrees | None:
        trees, rounds = self._trees, self.rounds
        if trees.rows.gradients is not self._fields["gradients"]:
            self._bind_row_steps()
        trees.set_rules(rounds.rules, None, rounds.bounds)
        trees.job.update(after_tree=steps.BOOST, may_be_pure=False)
        self._planner.update(
            keys=np.array(keys[:_MOST_TREES]), rates=np.array(rates), n_trees=0, n_kept=0
        )
        # A helper that waits for more rounds keeps their memory alive, even after the last.
        is_small = len(rounds.margins) < _MOST_ROWS_TO_LINGER
        trees.team.run(steps.BOOST, steps.START_ROUND, self._goes_on, linger=is_small)
        n_trees, n_nodes = self._planner.n_trees, self._planner.n_kept
        if n_trees == 0:
            return None
        sizes, left, splits, totals, units, values = self._planner.results
        n_splits = (n_nodes - n_trees) // 2
        return GrownTrees(
            n_nodes=sizes[:n_trees],
            left=left[:n_nodes],
            splits=SplitCandidates(splits[:n_splits], totals.shape[1]),
            totals=totals[:n_nodes],
            units=units[:n_trees],
            values=values[: n_nodes - n_splits],
        )

    def _goes_on(self, stopped: int) -> bool:
        goes_on, planner = self._trees.goes_on(stopped), self._planner
        if stopped == steps.NEEDS_GRADIENTS:
            return self._take_gradients(planner.n_trees)
        if stopped == steps.NEEDS_BITS:
            planner.update(bits=32 if planner.bits == 16 else 16)
        elif stopped == steps.NEEDS_ROOM:
            self._fields |= self._by_node(len(self._trees.job.nodes))
            planner.update(**self._some("leaf_sums leaves steps values"))
            if planner.n_kept + len(self._trees.job.nodes) > len(planner.results[1]):
                planner.update(results=tuple(map(doubled, planner.results)))
        if stopped in (steps.NEEDS_BITS, steps.NEEDS_ROOM):
            self._bind_row_steps()
        return goes_on

    def _take_gradients(self, place: int) -> bool:
        """Copy a round's gradients from the core, unless they have another number of lanes."""
        assert self.rounds.gradients is not None
        start, job = time.perf_counter_ns(), self._trees.job
        lanes, sample = self.rounds.gradients(place)
        # A slow objective makes for few rounds in a call, so that the progress is shown as often.
        job.update(spent=job.spent + time.perf_counter_ns() - start)
        if lanes.shape[1] != self._n_lanes:
            return False
        self._lanes.reshape(lanes.shape)[...] = lanes
        if sample is not None:
            self._fields["sample"][:] = sample[:, 0]
        return True

    def _bind_row_steps(self) -> None:
        """Compile the steps over rows, each with only the fields that it reads.

        A step is compiled again for each combination of its fields' types.
        """
        trees, rounds, bits = self._trees, self.rounds, self._planner.bits
        size = len(rounds.margins) * len(trees.job.units)
        trees.use_gradients(gradients := trees.rows.gradients_for(size, bits))
        self._fields |= {"gradients": gradients, "limit": 2.0 ** (bits - 1) - 1}
        self._planner.update(small_sums=trees.has_small_sums)
        loss, is_sampled = self._loss, rounds.sample_limits is not None
        needed = {
            steps.SAMPLE: loss and is_sampled and round_steps.sample_shard,
            steps.GRADIENTS: loss and loss.step,
            steps.QUANTISE: round_steps.quantise_shard,
            steps.SUM_NOISE: (rounds.first_hessian or rounds.cat_penalty) and round_steps.sum_noise,
            steps.SUM_LEAVES: not rounds.quantiles and round_steps.sum_leaves,
            steps.LEAF_QUANTILES: rounds.quantiles and leaf_steps.leaf_quantiles,
            steps.MAKE_MONOTONE: rounds.rules.monotone is not None and leaf_steps.make_monotone,
            steps.ADD_LEAVES: round_steps.add_shard_leaves,
        }
        for number, step in needed.items():
            if step:
                trees.team.bind(number, step, [Workspace(**self._some(_STEP_FIELDS[number]))])
        if loss is None:
            own = Workspace(**self._some(_GIVEN_FIELDS))
            trees.team.bind(steps.GRADIENTS, round_steps.given_shard, [own])

    def _some(self, names: str) -> dict[str, Any]:
        return {name: self._fields[name] for name in names.split()}

    def _by_node(self, n_nodes: int) -> dict[str, Any]:
        shape = len(self._trees.rows.shards), n_nodes, self._n_lanes
        values = np.empty((n_nodes, self.rounds.rules.n_outputs), VALUE)
        return {
            "leaf_sums": aligned_empty(shape, np.int64),
            "leaves": np.empty(n_nodes, INDEX),
            "steps": np.empty(values.shape),
            "bounds": np.empty((n_nodes, 2)),
            "values": values,
        }

    def _new_results(self, n_nodes: int) -> tuple[Any, ...]:
        """Allocate the arrays of a `GrownTrees` of up to that many nodes."""
        n_lanes = len(self._trees.job.units)
        return (
            np.empty(_MOST_TREES, INDEX),
            np.empty(n_nodes, INDEX),
            np.empty((n_nodes // 2, self._trees.job.records.shape[1]), np.int64),
            np.empty((n_nodes, n_lanes), np.int64),
            np.empty((_MOST_TREES, n_lanes)),
            np.empty((n_nodes // 2 + _MOST_TREES, self.rounds.rules.n_outputs), VALUE),
        )


def count_lanes(rounds: PlainRounds) -> int | None:
    """Return the number of gradients and Hessians in the first round, or None to decline."""
    if loss := compiled_loss(rounds.objective, rounds.weights):
        return loss.n_lanes(rounds.rules.n_outputs)
    if rounds.gradients is None or rounds.quantiles:
        return None
    return int(rounds.gradients(0)[0].shape[1])

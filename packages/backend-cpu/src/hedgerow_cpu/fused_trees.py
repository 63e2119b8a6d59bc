"""Growing whole trees in compiled code: the memory and the steps of `kernels.growing`."""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import (
    INDEX,
    Floats,
    GrownTrees,
    Growth,
    HostArray,
    SplitCandidates,
    SplitRules,
    SplitSearch,
    Words,
)

from . import builders, histograms
from .evaluator import MOST_LISTED_ROWS, NO_BOUNDS, NO_SIGNS, SearchedFeatures, search_memory
from .kernels import growing, scores, steps, tree_steps
from .kernels.workspace import Workspace
from .memory import Scratch, aligned_empty, aligned_zeros
from .row_arrays import RowArrays
from .team import Team, usable_cores

#: There is room for this many nodes at first, and for twice as many whenever it runs out.
_FIRST_NODES: Final = 512

#: A second thread pays for a tree of this many rows times features, or bins times nodes.
_SHARED_CELLS: Final = 2**14

#: A phase has about this many tasks for each thread.
_SHARES_EACH: Final = 3

#: A dense node of this many rows for each thread is shared by rows, and a smaller one by features.
_SHARED_ROWS: Final = 2**16

#: A histogram pays for a node with this many rows for each bin of a feature.
_ROWS_PER_BIN: Final = 0.2

#: With random thresholds it takes this many times as many.
_FOR_RANDOM: Final = 4

#: A node that tries no more than this share of the features is searched from its rows.
_FEW_FEATURES: Final = 0.25

_BY_NODE: Final = ("nodes", "keys", "totals", "records", "bounds", "searches", "heap", "splitting")

_COUNTERS: Final = """
    n_nodes first_new n_searches n_splitting n_waiting n_free n_spares after_tree may_be_pure
"""


class FusedTrees:
    """Grows trees in compiled code, on one thread or a team, for fixed rows, lanes and rules."""

    def __init__(
        self, rows: RowArrays, growth: Growth, rules: SplitRules, n_lanes: int, bounded: bool
    ) -> None:
        self.rows, self.growth, self._rules, self._n_lanes = rows, growth, rules, n_lanes
        self._gradients: HostArray | None = None
        self._rules_of_rounds: SplitRules | None = None
        bins, n_threads = rows.bins, team_size(rows, growth, n_lanes)
        self._features, n_shards = SearchedFeatures(bins), len(rows.shards)
        n_kept = min(
            growth.widest_level + n_shards * _SHARES_EACH * 4,
            slots_within(rows, growth, n_lanes) - n_threads,
        )
        pool = aligned_empty((n_threads + n_kept, bins.n_bins, n_lanes), np.int64)
        most_tasks = n_threads * (_SHARES_EACH * (n_threads + 4) + 2) + n_shards * 16
        count = min(_FIRST_NODES, 6 * max(1, min(growth.max_leaves, 2 * growth.widest_level)))
        width = SplitCandidates.LEFT_SUMS + n_lanes + rows.category_words
        n_hessians = len(range(n_lanes)[rules.hessian_lanes])
        self.team = Team(
            n_threads,
            most_tasks,
            # The rows, as in `kernels.partition`. `shards` has where each starts.
            order=rows.order,
            spare=rows.spare,
            spans=rows.spans_for(count),
            shards=np.array([shard.start for shard in rows.shards] + [len(rows.order)]),
            # The arrays of a `FeatureBins`: of the table, and of the tree's own `n_features`.
            all_bins=self._features.arrays,
            bins=tuple(np.append(array, array[-1]) for array in self._features.arrays),
            n_features=growth.tree_features,
            column_offsets=bins.offsets[:-1].copy(),
            level_features=growth.level_features,
            attempts=np.array([0, *growth.node_features]),
            # The rules of the fit, and of the tree.
            max_depth=growth.max_depth,
            max_leaves=growth.max_leaves,
            best_first=growth.best_first,
            random_thresholds=growth.random_thresholds,
            n_outputs=rules.n_outputs,
            n_hessians=n_hessians,
            least_rows=max(2, 2 * rules.min_child_rows),
            reg_alpha=np.array(rules.reg_alpha),
            signs=NO_SIGNS,
            rules=aligned_zeros((n_threads, *scores.rules_shape(rules.n_outputs)), np.float64),
            units=np.ones(n_lanes),
            tree_keys=np.zeros(4, np.uint64),
            category_cost=0.0,
            # By node, and lists of nodes.
            nodes=np.empty((count, steps.N_ROWS + 1), np.int64),
            keys=np.empty(count, np.uint64),
            totals=np.empty((count, n_lanes), np.int64),
            records=np.empty((count, width), np.int64),
            bounds=np.empty((count, 2, rules.n_outputs)) if bounded else NO_BOUNDS,
            searches=np.empty((count, steps.SPARES + 1), np.int64),
            heap=np.empty(count, np.int64),
            splitting=np.empty(count, np.int64),
            # Histograms. Each thread has one of the first slots to itself.
            pool=pool,
            flat_pool=pool.reshape(len(pool), -1),
            free_slots=np.empty(n_kept, np.int64),
            spares=np.empty(n_kept, np.int64),
            # The tasks of a phase, and what it takes to share them.
            builds=aligned_zeros((n_threads + n_shards * 16, 8), np.int64),
            shares=np.empty((most_tasks, 4), np.int64),
            locks=aligned_zeros(61, np.int64),
            shares_each=_SHARES_EACH,
            **self._costs(n_threads),
            **dict.fromkeys(_COUNTERS.split(), 0),
        )
        self.job = self.team.job
        self._bind_plain_steps(bounded)

    def grow(self, root: SplitSearch, keys: Words, pure: bool) -> GrownTrees:
        job = self.job
        self.use_gradients(self.rows.gradients)
        self.set_rules(root.rules, root.units, root.bounds)
        job.tree_keys[:], job.keys[0], job.totals[0] = keys, root.keys[0], root.totals[0]
        job.update(category_cost=root.category_cost, may_be_pure=pure, after_tree=steps.GROW)
        self.team.run(steps.GROW, steps.START_TREE, self.goes_on, linger=False)
        n_nodes = job.n_nodes
        left = job.nodes[:n_nodes, steps.LEFT].astype(INDEX)
        splits = SplitCandidates(job.records[:n_nodes][left > 0], self._n_lanes)
        return GrownTrees(
            np.array([n_nodes], INDEX), left, splits, job.totals[:n_nodes], root.units[None]
        )

    def set_rules(self, rules: SplitRules, units: Floats | None, bounds: Floats | None) -> None:
        """Set the rules for a tree, or without `units` for rounds, which find their own."""
        job = self.job
        if job.spans is not self.rows.spans:
            job.update(spans=self.rows.spans)
        if units is None and rules is self._rules_of_rounds:
            return
        self._rules_of_rounds = rules if units is None else None
        units = job.units if units is None else units
        job.rules[:] = scores.pack_rules(rules, units, bounds is not None, self.has_small_sums)
        job.units[:], job.reg_alpha[:] = units, rules.reg_alpha
        signs = NO_SIGNS if rules.monotone is None else rules.monotone
        if signs is not job.signs:
            job.update(signs=np.ascontiguousarray(signs))
        if bounds is not None:
            job.bounds[:1] = bounds

    @property
    def has_small_sums(self) -> bool:
        """Whether every sum is under 2**51."""
        return self.rows.gradients.itemsize == 2 or len(self.rows.order) < 2**20

    def goes_on(self, stopped: int) -> bool:
        """Handle the reason why compiled code stopped, and return whether it should go on."""
        self.growth.check_cancelled()
        if stopped == steps.NEEDS_ROOM:
            job = self.job
            job.update(**{name: doubled(getattr(job, name)) for name in _BY_NODE})
            job.update(spans=self.rows.spans_for(len(job.nodes)))
        return stopped not in (steps.FINISHED, steps.NOT_FINITE)

    def use_gradients(self, gradients: HostArray) -> None:
        """Bind the steps that read the rounded gradients, whose type follows their bits."""
        if gradients is self._gradients:
            return
        self._gradients, team, table, rules = gradients, self.team, self.rows.table, self._rules
        n_lanes, cells = self._n_lanes, self.rows.cells
        sizes: Any = (*builders.memory_sizes(cells, self.rows.bins), n_lanes, gradients.dtype)
        owned = [
            Workspace(gradients=gradients, table=cells, **builders.build_memory(*sizes))
            for _ in range(team.n_threads)
        ]
        team.bind(steps.BUILD, tree_steps.build_histogram, owned)
        sorts, owned = self._features.most_levels > rules.max_cat_to_onehot, []
        for allowed in self._allowed:
            memory, sorting = search_memory(*self._features.sizes, rules.n_outputs, n_lanes, sorts)
            dense, sparse = table.searched(Scratch())
            record = aligned_zeros(self.job.records.shape[1], np.int64)
            fields = {"memory": memory, "sorting": sorting, "allowed": allowed, "record": record}
            owned.append(Workspace(gradients=gradients, dense=dense, sparse=sparse, **fields))
        team.bind(steps.SEARCH, tree_steps.search_share, owned)

    def _bind_plain_steps(self, bounded: bool) -> None:
        team, growth, rows, n_features = self.team, self.growth, self.rows, len(self.rows.bins)
        team.bind(steps.GROW, growing.grow, [Workspace(nothing=None)])
        by_column, sparse = rows.routed()
        routes = (np.empty(self._features.sizes[0] + 64, np.uint8) for _ in range(team.n_threads))
        owned = [Workspace(route=route, by_column=by_column, sparse=sparse) for route in routes]
        team.bind(steps.PARTITION, tree_steps.partition_shard, owned)
        if bounded:
            team.bind(
                steps.LIMIT_CHILDREN, tree_steps.limit_children, [Workspace(steps=np.empty(3))]
            )
        if growth.tree_features < n_features:
            own = Workspace(draws=np.empty((2, n_features), np.uint64))
            team.bind(steps.START_FEATURES, tree_steps.start_features, [own])
        is_masked = growth.node_features[0] < growth.tree_features or growth.groups is not None
        self._allowed = [
            aligned_zeros((2, n_features * is_masked), bool) for _ in range(team.n_threads)
        ]
        if is_masked:
            owned = [self._drawing(allowed) for allowed in self._allowed]
            team.bind(steps.NODE_FEATURES, tree_steps.node_features, owned)

    def _drawing(self, allowed: HostArray) -> Workspace:
        growth, n_features, interactions = self.growth, allowed.shape[1], None
        if growth.groups is not None:
            path = np.empty(min(growth.max_depth, growth.max_leaves), np.int64)
            interactions = growth.groups, path, np.empty(n_features, bool)
        draws, picked = np.empty((2, n_features), np.uint64), np.empty(n_features + 16, INDEX)
        return Workspace(allowed=allowed, draws=draws, picked=picked, interactions=interactions)

    def _costs(self, n_threads: int) -> dict[str, Any]:
        """Estimate the costs in nanoseconds by which work is planned. None changes a tree."""
        rows, growth, n_lanes, table = self.rows, self.growth, self._n_lanes, self.rows.table
        is_dense, n_features = table.entries is None, len(rows.bins)
        share = growth.tree_features / n_features
        node_share = growth.node_features[0] / growth.tree_features
        n_bins, entries = rows.bins.n_bins * share, table.entries_per_row(rows.bins) * share
        row_cost, bins_cost = entries * (0.4 + n_lanes / 16) + 2, n_bins * (0.5 + n_lanes / 4)
        streamed_row_cost = entries * node_share * (4 + n_lanes / 2)
        if is_dense:
            # Subtraction saves half of the rows or more, but takes every bin of every feature.
            few_features = node_share <= _FEW_FEATURES
            pooled_rows = (
                np.inf
                if few_features
                else _ROWS_PER_BIN * n_bins / growth.tree_features / node_share
            )
            if growth.random_thresholds and pooled_rows < MOST_LISTED_ROWS:
                pooled_rows = min(pooled_rows * _FOR_RANDOM, MOST_LISTED_ROWS)
            shared_rows = float(
                _SHARED_ROWS * n_threads * min(1, growth.tree_features / (4 * n_threads))
            )
        else:
            pooled_rows = bins_cost / max(streamed_row_cost - row_cost / 2, 1e-9)
            shared_rows = bins_cost / row_cost
        return {
            "is_dense": is_dense,
            "shares_lanes": not is_dense and builders.takes_strips(n_lanes, rows.bins.n_bins),
            "block_bins": histograms.BLOCK_BINS if is_dense else rows.bins.n_bins,
            "row_cost": float(row_cost),
            "bins_cost": float(bins_cost),
            "streamed_cost": growth.tree_features
            * (5.0 * (node_share < 1) + 40 * node_share * is_dense),
            "streamed_row_cost": float(streamed_row_cost),
            "pass_cost": len(rows.order) * float(n_lanes),
            "pooled_rows": float(pooled_rows),
            "shared_rows": float(shared_rows),
        }


def team_size(rows: RowArrays, growth: Growth, n_lanes: int) -> int:
    cells = len(rows.order) * len(rows.bins) + rows.bins.n_bins * min(growth.max_leaves, 8)
    most = min(rows.threads.count, 1 + cells * n_lanes // (2 * _SHARED_CELLS))
    return max(1, min(most, usable_cores(), slots_within(rows, growth, n_lanes) // 4))


def slots_within(rows: RowArrays, growth: Growth, n_lanes: int) -> int:
    """Return how many whole histograms the budget has room for."""
    return growth.histogram_budget // (8 * n_lanes * rows.bins.n_bins)


def doubled(array: HostArray) -> HostArray:
    """Return a copy of the array with twice the rows. The new ones are not set."""
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger

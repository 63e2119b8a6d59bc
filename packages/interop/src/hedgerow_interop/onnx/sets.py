"""Splits on sets of categories, as the comparisons that TreeEnsembleRegressor can make.

The newer TreeEnsemble tests for membership, but it has no vector leaves, and it takes 64 bits for
a member where a model takes one. So a missing value gets the code after the last, and each
distinct set is tested in one of two ways.

A table holds a bit for each code and set. A row's bits become further features, and the split is
one comparison. That takes little space, but each row pays for each set.

A search finds the run of codes that go the same way, by comparisons that share the split's two
children. Only the rows that reach it pay, but each run takes a node. With 1 and 2 going left:

    code <= 0.5 ? right : code <= 2.5 ? left : code <= inf ? right : dead end

onnxruntime lets only true branches share a node, hence the dead end: a leaf that no row reaches.
"""

from functools import lru_cache
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import LEAF, Flags, HostArray, PortableModel, Sums

from .graph import Value

#: Up to this many runs are tested one after another, which saves dead ends.
_RUNS_IN_TURN: Final = 4

#: About how many nodes a search has for each run, with its dead ends.
_NODES_FOR_A_RUN: Final = 1.25

#: A row looks up this many sets in less time than it takes to pass through one tree.
_SETS_FOR_A_TREE: Final = 8

#: Searches may add this many nodes for each of the model's, which keeps the file under three
#: times the model's size. Each takes about as much of it as this many bits of a table.
_ADDED_NODES, _NODE_BITS = 1.25, 320

#: The bits of each byte, from the lowest.
_BITS: Final = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")


class Nodes(NamedTuple):
    """ONNX tree nodes as parallel arrays. Nodes are numbered within their tree."""

    tree: HostArray
    number: HostArray
    feature: HostArray
    threshold: HostArray
    if_true: HostArray
    if_false: HostArray
    missing_is_true: HostArray


class SetSplits:
    """A model's nodes with each split on a set turned into comparisons."""

    def __init__(self, model: PortableModel, thresholds: HostArray) -> None:
        self._trees = trees = model.trees
        self._n_categories = np.array([len(own.categories) for own in model.features])
        tree, is_split = np.arange(len(trees)).repeat(trees.n_nodes), trees.feature != LEAF
        self.nodes = Nodes(
            tree=tree,
            number=np.arange(len(tree)) - trees.node_offsets[tree],
            feature=trees.feature.copy(),
            threshold=thresholds.copy(),
            if_true=trees.left * is_split,
            if_false=(trees.left + 1) * is_split,
            missing_is_true=trees.missing_left.copy(),
        )
        #: For each of the model's nodes, the most comparisons that a row makes there.
        self.n_comparisons = np.ones(len(tree), np.int64)
        #: By feature, (codes, bytes): for each set, whether the code goes right.
        self._tables: dict[int, HostArray] = {}
        self.n_looked_up = self.n_table_bytes = 0

        sets = self._distinct_sets()
        in_table = self._choose_for_table(sets)
        self._look_up([own for own, chosen in zip(sets, in_table, strict=True) if chosen])
        self._search([own for own, chosen in zip(sets, in_table, strict=True) if not chosen])

    def compared(self, features: Value) -> Value:
        """Return the (rows, features) numbers that `nodes` compare, from the model's features."""
        graph, counts = features.graph, self._n_categories
        if not len(self._trees.bitsets):
            return features
        features = features.unless(np.isnan(features), np.where(counts, counts, np.nan))
        if not self._tables:
            return features
        found = [
            graph.constant(table)[features[:, at].astype(np.int64)]
            for at, table in self._tables.items()
        ]
        bits = graph.constant(_BITS).astype(features.dtype)[graph.concat(found, 1).astype(np.int32)]
        return graph.concat([features, bits.reshape(0, -1)], 1)

    def _distinct_sets(self) -> list[list[int]]:
        """Return the nodes that make each distinct test, in the order of the tests' features."""
        trees, words = self._trees, self._trees.bitsets.tobytes()
        nodes = np.flatnonzero(trees.n_words)
        nodes = nodes[trees.feature[nodes].argsort(stable=True)]
        starts, stops = 8 * trees.word_offsets[nodes], 8 * trees.word_offsets[nodes + 1]
        parts = nodes, trees.feature[nodes], trees.missing_left[nodes], starts, stops
        sets: dict[tuple[int, int, bytes], list[int]] = {}
        for node, feature, missing_left, start, stop in np.column_stack(parts).tolist():
            sets.setdefault((feature, missing_left, words[start:stop]), []).append(node)
        return list(sets.values())

    def _goes_right(self, node: int) -> Flags:
        """Return a flag for each category, and a last one for a missing value."""
        trees = self._trees
        left = trees.categories_left(node, self._n_categories[trees.feature[node]] + 1)
        left[-1] = trees.missing_left[node]
        return ~left

    def _run_ends(self, node: int) -> tuple[HostArray, bool]:
        """Return where each run of codes ends, and whether the first goes right."""
        sides = self._goes_right(node)
        changes = (sides[:-1] != sides[1:]).nonzero()[0] + 0.5
        # Both children must be some node's branch, so a lone run is followed by an empty one.
        return np.concatenate((changes if len(changes) else [np.inf], [np.inf])), bool(sides[0])

    def _choose_for_table(self, sets: list[list[int]]) -> Flags:
        """Return which sets to look up: those that save the most nodes, and no more than needed."""
        trees = self._trees
        added = (
            np.array([len(own) * len(self._run_ends(own[0])[0]) for own in sets]) * _NODES_FOR_A_RUN
        )
        is_smaller = added * _NODE_BITS > self._n_categories[[trees.feature[s[0]] for s in sets]]
        order = np.flatnonzero(is_smaller)
        order = order[(-added[order]).argsort(stable=True)]
        n_needed = np.count_nonzero(added[order[::-1]].cumsum() > _ADDED_NODES * len(trees.feature))
        chosen = np.zeros(len(sets), bool)
        chosen[order[: max(n_needed, _SETS_FOR_A_TREE * len(trees))]] = True
        return chosen

    def _look_up(self, sets: list[list[int]]) -> None:
        """Put the sets in tables, and have their nodes compare the bits."""
        for feature, group in groupby(sets, lambda own: int(self._trees.feature[own[0]])):
            own, first = list(group), len(self._n_categories) + self.n_looked_up
            sides = np.array([self._goes_right(nodes[0]) for nodes in own])
            self._tables[feature] = table = np.packbits(sides, axis=0, bitorder="little").T
            self.n_looked_up += 8 * table.shape[1]
            self.n_table_bytes += table.size
            nodes = np.concatenate(own)
            self.nodes.feature[nodes] = first + np.arange(len(own)).repeat(list(map(len, own)))
            self.nodes.threshold[nodes] = 0.5

    def _search(self, sets: list[list[int]]) -> None:
        """Replace the sets' nodes with searches. The added nodes follow those of their tree."""
        if not sets:
            return
        trees, model_nodes = self._trees, self.nodes
        searches = []
        for own in sets:
            ends, first_goes_right = self._run_ends(own[0])
            (run, if_true, if_false), self.n_comparisons[own] = _binary_search(len(ends))
            searches.append(np.array([run, if_true, if_false, ends[run], run + first_goes_right]))

        # Each node gets a copy of its set's search, whose first step takes the node's place.
        uses, lengths = list(map(len, sets)), np.array([own.shape[1] for own in searches])
        order = np.argsort(splits := np.concatenate(sets))
        sizes, starts = (own.repeat(uses)[order] for own in (lengths, lengths.cumsum() - lengths))
        split, first = splits[order].repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
        step = np.arange(len(split)) - first
        steps = np.concatenate(searches, axis=1)[:, starts.repeat(sizes) + step]
        run, if_true, if_false, side = steps[[0, 1, 2, 4]].astype(np.int64)
        tree, is_added, is_test = model_nodes.tree[split], step > 0, run != LEAF
        number, added_to = model_nodes.number[split], tree[is_added]
        n_before = np.arange(len(added_to)) - added_to.searchsorted(added_to)
        number[is_added] = trees.n_nodes[added_to] + n_before
        copies = Nodes(
            tree=tree,
            number=number,
            feature=np.where(is_test, trees.feature[split], LEAF),
            threshold=np.where(is_test, steps[3], 0).astype(model_nodes.threshold.dtype),
            if_true=np.where(if_true, number[first + if_true], trees.left[split] + side % 2)
            * is_test,
            if_false=number[first + if_false] * is_test,
            missing_is_true=np.zeros(len(split), bool),
        )
        joined = []
        for own_array, copied in zip(model_nodes, copies, strict=True):
            own_array[split[~is_added]] = copied[~is_added]
            joined.append(np.concatenate((own_array, copied[is_added])))
        by_tree = joined[0].argsort(stable=True)
        self.nodes = Nodes(*(array[by_tree] for array in joined))


@lru_cache(maxsize=256)
def _binary_search(n_runs: int) -> tuple[Sums, int]:
    """Return the (3, nodes) table of a binary search over runs, and the search's depth.

    The rows hold the run that each node tests, its true branch and its false branch. A true branch
    of 0 means that the run is found. A dead end has the run `LEAF`.
    """
    nodes: list[list[int]] = []

    def add(first: int, stop: int) -> int:
        nodes.append(node := [LEAF, 0, 0])
        if first == stop:
            return 0
        middle, depth = first + 1 if stop - first <= _RUNS_IN_TURN else (first + stop) // 2, 0
        node[0] = middle - 1
        if middle - first > 1:
            node[1] = len(nodes)
            depth = add(first, middle)
        node[2] = len(nodes)
        return 1 + max(depth, add(middle, stop))

    depth = add(0, n_runs)
    return np.array(nodes).T, depth

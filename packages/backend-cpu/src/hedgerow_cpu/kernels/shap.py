"""Path-dependent TreeSHAP, as an integral that one walk of a tree evaluates for many rows.

Let each feature be known with probability t. At a known feature a row takes its own way, and at
any other it goes both ways in the shares of the cover. If ``z`` is the product of the shares of
one feature's splits on a path, and ``o`` is 1 if the row agrees with them all and else 0, then the
feature lets through ``f(t) = o * t + z * (1 - t)``, and the path's flow is the product of those.
A Shapley value is the integral over t of what knowing its feature adds (Owen's formula):

    sum over leaves of  value * flow(t) * lift(t),  where  lift = (o - z) / f(t)

That is a polynomial in t, so a few Gauss-Legendre points give the integral exactly. Flows are
products of numbers between 0 and 1, which is why depth costs no accuracy.

A feature's lift changes only where the walk enters, crosses or leaves one of its splits. So the
walk keeps a running total of ``value * flow`` over the leaves so far, and at each such turn adds
``total * (lift before - lift after)`` to the feature. The work is linear in the nodes.

The interaction of two features is the same integral with the product of their lifts. That product
changes at the turns of both, so each turn's amount also goes to the feature's pair with every other
feature on the path, times that one's lift. Those lifts are the same at all three turns of a node,
so the amounts wait until the walk leaves it.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.interfaces import LEAF, Flags, Floats, HostArray, Indices, Sums, Words

from .compiling import inlined, kernel, unsigned

#: A row's side at a split. It has neither bit if an earlier split on the feature turned it away.
_LEFT, _RIGHT, _EITHER = 1, 2, 3


class Nodes(NamedTuple):
    """The arrays of `Trees`, with `columns` for the features' places in a block."""

    node_offsets: Sums
    columns: Sums
    left: Indices
    left_share: Floats
    threshold: Floats
    missing_left: Flags
    word_offsets: Sums
    bitsets: Words
    leaf_offsets: Sums
    values: HostArray


class Walk(NamedTuple):
    """Working memory for a block of rows."""

    nodes: Sums  #: (depth,) the present path
    turns: Sums  #: (depth,) how many of its three turns each node on the path has had
    shares_above: Floats  #: (depth,) the z of each node's feature, before the node
    sides: Sums  #: (depth, rows)
    flows: Floats  #: (depth, points, rows)
    shares: Floats  #: (columns,) z, which is 1 between trees
    agrees: Sums  #: (columns, rows) o, which is 1 between trees
    changes: Floats  #: (rows,) the change in the lift at a turn
    totals: Floats  #: (outputs, points, rows)
    waiting: Floats  #: (depth, outputs, points, rows) amounts for pairs, which are 0 between trees
    paired_at: Sums  #: (columns,) the last node whose amounts went to a pair with each feature


@kernel
def measure_paths(trees: Nodes, parents: Sums, counts: Sums, shapes: Sums, pairs: Sums) -> None:
    """Write each tree's depth and most distinct features on a path into `shapes`, (trees, 2).

    `pairs` is empty or (columns, columns), and gets a 1 above its diagonal for every two features
    that share a path. `parents` and `counts` are working memory, as long as the largest tree.
    """
    for tree in range(len(shapes)):
        root = trees.node_offsets[tree]
        parents[0], counts[0] = -1, 0
        for node in range(trees.node_offsets[tree + 1] - root):
            column = trees.columns[root + node]
            if column == LEAF:
                continue
            above, depth, is_new = parents[node], 1, True
            while above >= 0:
                other = trees.columns[root + above]
                is_new &= other != column
                if len(pairs) and other != column:
                    pairs[min(column, other), max(column, other)] = 1
                above, depth = parents[above], depth + 1
            left = trees.left[root + node]
            parents[left] = parents[left + 1] = node
            counts[left] = counts[left + 1] = counts[node] + is_new
            shapes[tree, 0] = max(shapes[tree, 0], depth)
            shapes[tree, 1] = max(shapes[tree, 1], counts[left])


@inlined
def _find_sides(trees: Nodes, node: int, values: Floats, agrees: Sums, sides: Sums) -> None:
    first, stop = trees.word_offsets[node], trees.word_offsets[node + 1]
    threshold, if_missing = trees.threshold[node], _LEFT if trees.missing_left[node] else _RIGHT
    if first == stop:
        for row in range(unsigned(len(sides))):
            side = _LEFT if values[row] <= threshold else _RIGHT
            sides[row] = (if_missing if np.isnan(values[row]) else side) & -agrees[row]
        return
    for row in range(unsigned(len(sides))):
        side = if_missing
        if not np.isnan(values[row]):
            category = np.int64(values[row])
            word = first + (category >> 6)
            inside = first <= word < stop and np.int64(trees.bitsets[word]) >> (category & 63) & 1
            side = _LEFT if inside else _RIGHT
        sides[row] = side & -agrees[row]


@inlined
def _lifts(t: float, weight: float, z: float) -> tuple[float, float]:
    """Return `weight` times a feature's lift for a row that agrees with it, and for one astray."""
    return weight * (1 - z) / (t + z * (1 - t)), -weight / (1 - t)


@inlined
def _credit(
    walk: Walk,
    rule: Floats,
    depth: int,
    before: tuple[int, float],
    after: tuple[int, float],
    sums: Floats,
) -> None:
    """Add ``total * (lift before - lift after)`` to a feature's `sums`, (outputs, rows).

    `before` and `after` are each the sides that agree with the path, and its z.
    """
    sides, changes, totals = walk.sides[depth], walk.changes, walk.totals
    for point in range(unsigned(len(rule))):
        t, weight = rule[point, 0], rule[point, 1]
        old, astray = _lifts(t, weight, before[1])
        new, _ = _lifts(t, weight, after[1])
        for row in range(unsigned(len(sides))):
            lift = old if sides[row] & before[0] else astray
            changes[row] = lift - (new if sides[row] & after[0] else astray)
        for output in range(unsigned(len(sums))):
            for row in range(unsigned(len(sides))):
                sums[output, row] += changes[row] * totals[output, point, row]
            if len(walk.waiting):
                waiting = walk.waiting[depth, output, point]
                for row in range(unsigned(len(sides))):
                    waiting[row] += changes[row] * totals[output, point, row]


@inlined
def _credit_pairs(
    trees: Nodes, walk: Walk, rule: Floats, depth: int, pairs: Sums, sums: Floats
) -> None:
    """Add the amounts that wait at `depth` to its feature's pair with each other one above it."""
    node, waiting = walk.nodes[depth], walk.waiting[depth]
    column = trees.columns[node]
    walk.paired_at[column] = node
    for above in range(depth):
        other = trees.columns[walk.nodes[above]]
        if walk.paired_at[other] == node:
            continue
        walk.paired_at[other] = node
        agrees, pair = walk.agrees[other], sums[pairs[min(column, other), max(column, other)]]
        for point in range(unsigned(len(rule))):
            agreeing, astray = _lifts(rule[point, 0], 1.0, walk.shares[other])
            for output in range(unsigned(len(pair))):
                for row in range(unsigned(len(agrees))):
                    lift = agreeing if agrees[row] else astray
                    pair[output, row] += waiting[output, point, row] * lift
    for output in range(unsigned(len(waiting))):
        waiting[output, : len(rule)] = 0


@inlined
def _flow_down(walk: Walk, rule: Floats, depth: int, side: int, share: float) -> None:
    """Compute the flows into the child on one side of the node at `depth`."""
    sides, above, below = walk.sides[depth], walk.flows[depth], walk.flows[depth + 1]
    for point in range(unsigned(len(rule))):
        t = rule[point, 0]
        unknown = walk.shares_above[depth] * (1 - t)
        agreeing, leaving = (t + unknown * share) / (t + unknown), unknown * share / (t + unknown)
        for row in range(unsigned(len(sides))):
            other = leaving if sides[row] else share
            below[point, row] = above[point, row] * (agreeing if sides[row] & side else other)


@inlined
def _add_leaf(totals: Floats, n_points: int, flows: Floats, leaf: HostArray) -> None:
    for output in range(unsigned(len(totals))):
        value = np.float64(leaf[output])
        for point in range(unsigned(n_points)):
            for row in range(unsigned(flows.shape[1])):
                totals[output, point, row] += value * flows[point, row]


@inlined
def _walk_tree(
    trees: Nodes,
    root: int,
    first_output: int,
    rule: Floats,
    block: Floats,
    walk: Walk,
    pairs: Sums,
    sums: Floats,
) -> None:
    depth = 0
    walk.nodes[0], walk.turns[0] = root, 0
    while depth >= 0:
        node, turn = walk.nodes[depth], walk.turns[depth]
        column = trees.columns[node]
        if column == LEAF:
            leaf = trees.values[trees.leaf_offsets[node], first_output:]
            _add_leaf(walk.totals, len(rule), walk.flows[depth], leaf)
            depth -= 1
            continue

        sides, agrees = walk.sides[depth], walk.agrees[column]
        if turn == 0:
            walk.shares_above[depth] = walk.shares[column]
            _find_sides(trees, node, block[column], agrees, sides)
        left_share = trees.left_share[node]
        ways = (_EITHER, _LEFT, _RIGHT, _EITHER)
        side, share = ways[turn + 1], (left_share, 1 - left_share, 1.0)[turn]
        z = walk.shares_above[depth] * share
        _credit(walk, rule, depth, (ways[turn], walk.shares[column]), (side, z), sums[column])
        walk.shares[column] = z
        for row in range(unsigned(len(sides))):
            agrees[row] = (sides[row] & side) != 0

        if side == _EITHER:
            if len(pairs):
                _credit_pairs(trees, walk, rule, depth, pairs, sums)
            depth -= 1
        else:
            _flow_down(walk, rule, depth, side, share)
            walk.turns[depth] += 1
            depth += 1
            walk.nodes[depth], walk.turns[depth] = root + trees.left[node] + turn, 0


@kernel
def add_shap_values(
    trees: Nodes,
    first_output: int,
    rules: Floats,
    spans: Sums,
    block: Floats,
    walk: Walk,
    pairs: Sums,
    sums: Floats,
) -> None:
    """Add the SHAP values of `block`, (columns, rows), to `sums`, (columns, outputs, rows).

    `rules`, (points, 2), has the quadrature points and their weights. `spans`, (trees, 2), says
    where each tree's points start and stop. The root's flows must be 1.

    For interactions, `sums` goes on after the columns, and `pairs` has the place there of each pair
    that `measure_paths` found. Otherwise `pairs` and `walk.waiting` are empty.
    """
    for tree in range(len(spans)):
        walk.totals.fill(0)
        rule = rules[spans[tree, 0] : spans[tree, 1]]
        _walk_tree(trees, trees.node_offsets[tree], first_output, rule, block, walk, pairs, sums)

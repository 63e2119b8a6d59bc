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


@kernel
def measure_paths(trees: Nodes, parents: Sums, counts: Sums, shapes: Sums) -> None:
    """Write each tree's depth and most distinct features on a path into `shapes`, (trees, 2).

    `parents` and `counts` are working memory, as long as the largest tree.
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
                is_new &= trees.columns[root + above] != column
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
def _credit(
    walk: Walk,
    rule: Floats,
    sides: Sums,
    before: tuple[int, float],
    after: tuple[int, float],
    sums: Floats,
) -> None:
    """Add ``total * (lift before - lift after)`` to a feature's `sums`, (outputs, rows).

    `before` and `after` are each the sides that agree with the path, and its z.
    """
    changes, totals = walk.changes, walk.totals
    for point in range(unsigned(len(rule))):
        t, weight = rule[point, 0], rule[point, 1]
        astray = -weight / (1 - t)
        old = weight * (1 - before[1]) / (t + before[1] * (1 - t))
        new = weight * (1 - after[1]) / (t + after[1] * (1 - t))
        for row in range(unsigned(len(sides))):
            lift = old if sides[row] & before[0] else astray
            changes[row] = lift - (new if sides[row] & after[0] else astray)
        for output in range(unsigned(len(sums))):
            for row in range(unsigned(len(sides))):
                sums[output, row] += changes[row] * totals[output, point, row]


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
        _credit(walk, rule, sides, (ways[turn], walk.shares[column]), (side, z), sums[column])
        walk.shares[column] = z
        for row in range(unsigned(len(sides))):
            agrees[row] = (sides[row] & side) != 0

        if side == _EITHER:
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
    sums: Floats,
) -> None:
    """Add the SHAP values of `block`, (columns, rows), to `sums`, (columns, outputs, rows).

    `rules`, (points, 2), has the quadrature points and their weights. `spans`, (trees, 2), says
    where each tree's points start and stop. The root's flows must be 1.
    """
    for tree in range(len(spans)):
        walk.totals.fill(0)
        rule = rules[spans[tree, 0] : spans[tree, 1]]
        _walk_tree(trees, trees.node_offsets[tree], first_output, rule, block, walk, sums)

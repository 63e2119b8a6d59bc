"""SHAP values and interaction values, on blocks of rows and outputs."""

import math
from functools import cache
from itertools import product
from typing import Final

import numpy as np
from scipy.sparse import csr_array, issparse

from hedgerow.interfaces import Features, Floats, HostArray, Sums, Trees

from .blocks import UsedColumns
from .kernels import shap
from .memory import aligned_empty
from .threads import Threads, blocks_of, even_slices

#: The running totals of a block this size stay in the L1 cache on shallow trees.
_BLOCK_ROWS: Final = 128
_BLOCK_OUTPUTS: Final = 8

#: A thread's working memory, in cells. Very deep or wide trees get fewer rows to stay within it.
_WALK_CELLS: Final = 2**23


def write_shap_values(
    threads: Threads, trees: Trees, scales: Floats, features: Features, values: Floats
) -> None:
    """Fill `values`: with interaction values if it has two axes of features."""
    read, interactions = UsedColumns(trees), values.ndim == 4
    used, columns = read.numbers, read.places(trees.feature)
    if not len(used):
        return
    nodes = shap.Nodes(
        trees.node_offsets,
        columns,
        trees.left,
        trees.left_share,
        trees.threshold,
        trees.missing_left,
        trees.word_offsets,
        trees.bitsets,
        trees.leaf_offsets,
        trees.values,
    )
    shapes = np.zeros((len(trees), 2), np.int64)
    places = np.zeros((len(used) if interactions else 0,) * 2, np.int64)
    shap.measure_paths(nodes, *np.empty((2, trees.n_nodes.max()), np.int64), shapes, places)
    pairs = _Pairs(used, places) if interactions else None
    n_sums = len(used) + int(np.count_nonzero(places))
    rules, spans = _quadrature(shapes[:, 1])
    n_levels, n_points = int(shapes[:, 0].max()) + 1, int(np.diff(spans).max())
    n_waiting = n_levels if interactions else 0
    sparse = issparse(features)
    table: Features = features[:, used] if sparse else np.asarray(features)

    def explain(task: tuple[slice, slice]) -> None:
        rows, outputs = task
        block = table[rows].toarray() if sparse else table[rows][:, used]
        block = np.array(block.T, np.float64, order="C")
        n_rows, n_outputs = block.shape[1], outputs.stop - outputs.start
        walk = shap.Walk(
            nodes=np.empty(n_levels, np.int64),
            turns=np.empty(n_levels, np.int64),
            shares_above=np.empty(n_levels),
            sides=_filled((n_levels, n_rows), np.int64(0)),
            flows=_filled((n_levels, n_points, n_rows), np.float64(1)),
            shares=np.ones(len(used)),
            agrees=_filled(block.shape, np.int64(1)),
            changes=_filled((n_rows,), np.float64(0)),
            totals=_filled((n_outputs, n_points, n_rows), np.float64(0)),
            waiting=_filled((n_waiting, n_outputs, n_points, n_rows), np.float64(0)),
            paired_at=np.full(len(used), -1, np.int64),
        )
        sums = _filled((n_sums, n_outputs, n_rows), np.float64(0))
        shap.add_shap_values(nodes, outputs.start, rules, spans, block, walk, places, sums)
        sums *= scales[outputs, None]
        if pairs:
            pairs.write(sums, values[rows, :, :, outputs])
        else:
            values[rows, used, outputs] = sums.transpose(2, 0, 1)

    n_rows, n_outputs = len(values), values.shape[-1]
    groups = even_slices(n_outputs, math.ceil(n_outputs / _BLOCK_OUTPUTS))
    row_cells = n_levels * (n_points + 1) + 2 * len(used)
    row_cells += (n_sums + n_waiting * n_points) * min(n_outputs, _BLOCK_OUTPUTS)
    fair_share = math.ceil(n_rows * len(groups) / threads.count)
    step = max(1, min(_BLOCK_ROWS, _WALK_CELLS // row_cells, fair_share))
    tasks = list(product(blocks_of(n_rows, step), groups))
    threads.map(explain, tasks, n_rows * n_outputs * len(columns) * n_points)


class _Pairs:
    """The pairs of features that share a path. No others interact, so only these get sums."""

    def __init__(self, used: Sums, places: Sums) -> None:
        """Number the pairs that are marked in `places`, (used, used), after the features."""
        members = np.nonzero(places)
        numbers = np.arange(len(members[0]))
        places[members] = len(used) + numbers
        cells = np.concatenate(members), np.tile(numbers, 2)
        self._members = csr_array((np.ones(len(cells[0])), cells), (len(used), len(numbers)))
        self._used, self._first, self._second = used, used[members[0]], used[members[1]]

    def write(self, sums: Floats, values: Floats) -> None:
        """Write the kernel's `sums` into `values`, (rows, features, features, outputs).

        Each of a pair's two cells gets half of it. The diagonal has the rest of each SHAP value.
        """
        own, halves = sums[: len(self._used)], sums[len(self._used) :]
        halves /= 2
        own -= (self._members @ halves.reshape(-1, own[0].size)).reshape(own.shape)
        values[:, self._used, self._used] = own.transpose(2, 0, 1)
        values[:, self._first, self._second] = halves.transpose(2, 0, 1)
        values[:, self._second, self._first] = halves.transpose(2, 0, 1)


def _quadrature(n_features: Sums) -> tuple[Floats, Sums]:
    """Return Gauss-Legendre points and weights, (points, 2), and each tree's span of them.

    `n_features` is each tree's largest number of distinct features on a path.

    With d features the polynomial has degree d - 1, which d / 2 points integrate exactly. On the
    ellipse ``|t| + |1 - t| = cosh(s)`` it is at most about ``cosh(s) ** d``, so the error of n
    points is also of the order of ``exp(-2 * n * n / d)``: below rounding at ``sqrt(24 * d)``.
    """
    needed = np.ceil(np.minimum(n_features / 2, np.sqrt(24 * n_features))).astype(np.int64)
    sizes, which = np.unique(np.maximum(needed, 1), return_inverse=True)
    stops = np.cumsum(sizes)
    rules = np.concatenate([_gauss_legendre(size) for size in sizes.tolist()])
    return rules, np.stack((stops - sizes, stops), axis=1)[which]


@cache
def _gauss_legendre(n_points: int) -> Floats:
    from scipy.special import roots_sh_legendre  # Only here, since it is slow to import.

    return np.stack(roots_sh_legendre(n_points), axis=1)


def _filled(shape: tuple[int, ...], value: np.generic) -> HostArray:
    array = aligned_empty(math.prod(shape), value.dtype).reshape(shape)
    array.fill(value)
    return array

"""From margins to predictions, by one route in training and after it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from hedgerow.interfaces import VOTE_SCALE, Array, ArrayOps, HostArray, Objective, Trees

from .fitted import TargetScaling


def initial_margins(ops: ArrayOps, base_margin: HostArray, n_rows: int) -> Array:
    """Return the (rows, outputs) float32 margins to which the first tree adds."""
    margins = ops.xp.empty((n_rows, len(base_margin)), dtype=ops.xp.float32)
    margins[...] = ops.to_device(base_margin)
    return margins


def mean_votes(ops: ArrayOps, votes: Array, n_trees: Array | int) -> Array:
    """Return a forest's float64 margins, from the int64 sums of its trees' votes."""
    return ops.xp.astype(votes, ops.xp.float64) / (n_trees * VOTE_SCALE)


def by_output(trees: Trees, n_outputs: int) -> list[tuple[slice, Trees]]:
    """Pair slices of the outputs with their trees. Trees of one output take the outputs in turn."""
    if trees.values.shape[1] == n_outputs:
        return [(slice(0, n_outputs), trees)]
    return [(slice(at, at + 1), trees.every(n_outputs, at)) for at in range(n_outputs)]


def in_turn(parts: Sequence[Trees], size: int) -> Trees:
    """Interleave sequences of trees of one length, taking `size` trees from each in turn."""
    numbers = np.arange(len(parts) * len(parts[0])).reshape(len(parts), -1, size)
    return Trees.concatenate(parts).take(numbers.swapaxes(0, 1).ravel())


@contextmanager
def contiguous(ops: ArrayOps, margins: Array, outputs: slice) -> Iterator[Array]:
    """Yield some columns of `margins` as a contiguous array, and write them back afterwards."""
    if outputs.stop - outputs.start == margins.shape[1]:
        yield margins
    else:
        yield (some := ops.xp.ascontiguousarray(margins[:, outputs]))
        margins[:, outputs] = some


def unscaled(
    ops: ArrayOps, scaling: TargetScaling, margins: Array, offsets: Array | None = None
) -> Array:
    """Return float64 margins in the user's units, on top of the user's own `base_margin`."""
    margins = ops.xp.astype(margins, ops.xp.float64)
    if not scaling.is_identity:
        margins = margins * ops.to_device(scaling.scale) + ops.to_device(scaling.centre)
    return margins if offsets is None else margins + offsets


def predictions_from(
    ops: ArrayOps,
    objective: Objective,
    scaling: TargetScaling,
    margins: Array,
    offsets: Array | None = None,
) -> Array:
    """Return the (rows, outputs) float64 values or probabilities for these margins."""
    return ops.map_rows(
        lambda some, own: objective.predict(ops, unscaled(ops, scaling, some, own)),
        margins,
        offsets,
    )

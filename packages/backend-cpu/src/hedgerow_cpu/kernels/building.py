"""The one way into the four kernels that build histograms."""

from typing import Any

from hedgerow.interfaces import Sums

from .compiling import kernel
from .few_lanes import build_few_lanes
from .histogram import build_sparse
from .many_lanes import build_many_lanes
from .sparse_strips import build_strips


@kernel
def build(
    tasks: Sums,
    summands: Any,
    table: Any,
    features: Any,
    part: tuple[int, int],
    few: Any,
    many: Any,
    strips: Any,
    sparse: Any,
) -> None:
    """Build the histograms of `tasks` with the kernel whose working memory is not None.

    `summands` are the `order` and `spans` of `kernels.partition`, the flat (rows, lanes) gradients
    in integer steps, and the pool, (slots, bins, lanes). `table` is the dense (rows, columns) bins
    or the sparse entries. `features` are the wanted columns, where their bins start in a slot and
    end, and for a sparse table that start for every column, or -1 if it is not wanted.
    """
    columns, offsets, column_offsets = features
    if few is not None:
        build_few_lanes(tasks, summands, table, columns, offsets, few)
    if many is not None:
        build_many_lanes(tasks, summands, table, columns, offsets, many)
    if strips is not None:
        build_strips(tasks, summands, table, column_offsets, offsets, part, strips)
    if sparse is not None:
        build_sparse(tasks, summands, table, column_offsets, offsets, sparse[0], sparse[1:])

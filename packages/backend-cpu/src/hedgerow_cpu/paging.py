"""Reading a mapped table a page at a time, so that a level of a tree passes over its file once.

Node after node, a level would pass over the file once for each of them, and a file that is larger
than memory would come from the disk as often. A node's rows are ascending, so its rows in one page
are a run of them, which two binary searches find.
"""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import HostArray, HostBins, Indices, Sums

from .kernels.partition import BEGIN, SAMPLED_END

#: This much of a file is taken to stay in memory while it is in use.
PAGE_BYTES: Final = 2**26

#: Pages grow until a node has this many rows in each, on average. Fewer lie so far apart that
#: little of the file is read twice, and would not pay for clearing a histogram.
_LEAST_ROWS: Final = 2048


class Pages(NamedTuple):
    """How a table is divided into pages of rows. A table in memory is one page."""

    n_pages: int = 1
    #: `HostBins.release_pages`. If it is set, nothing may read more than a page without calling it.
    release: Callable[[], None] | None = None

    @classmethod
    def of(cls, bins: HostBins, n_bytes: int) -> "Pages":
        if bins.release_pages:
            return cls(2 + n_bytes // PAGE_BYTES, bins.release_pages)
        return cls(max(1, n_bytes // PAGE_BYTES) if bins.is_mapped else 1)

    def edges(self, n_rows: int, n_nodes: int, node_rows: int) -> HostArray | None:
        """Return each page's first row and the end, or None if these nodes are best read whole."""
        count = self.n_pages
        if not self.release:
            count = min(count, node_rows // (_LEAST_ROWS * n_nodes)) if n_nodes > 1 else 1
        if count < 2 or n_nodes == 0:
            return None
        return (np.arange(count + 1) * n_rows // count).astype(np.uint32)


IN_MEMORY: Final = Pages()


def sampled_before(order: HostArray, spans: Sums, nodes: Indices, edges: HostArray) -> Sums:
    """Count each node's sampled rows before each edge, over all shards: (edges, nodes)."""
    places = _places(order, spans[:, nodes], BEGIN, edges)
    return np.asarray((places - places[0]).sum(axis=1))


def spans_by_page(
    order: HostArray, spans: Sums, nodes: Indices, edges: HostArray
) -> Iterator[Sums]:
    """Yield (shards, nodes, 3) spans: of each page's sampled rows, and then of its others."""
    sampled, others = (_places(order, spans[:, nodes], at, edges) for at in (BEGIN, SAMPLED_END))
    for page in range(len(edges) - 1):
        for places in (sampled, others):
            yield np.stack((places[page], places[page + 1], places[page + 1]), axis=2)


def _places(order: HostArray, spans: Sums, field: int, edges: HostArray) -> Sums:
    """Find the edges in `order`, from a span's `field` to its next: (edges, shards, nodes)."""
    runs = spans[:, :, field : field + 2].reshape(-1, 2).tolist()
    found = [begin + order[begin:end].searchsorted(edges) for begin, end in runs]
    return np.array(found).T.reshape(len(edges), *spans.shape[:2])

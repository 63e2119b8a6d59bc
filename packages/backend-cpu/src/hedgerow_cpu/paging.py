"""Reading a mapped table a page at a time, so that a level of a tree passes over its file once.

Node after node, a level would pass over the file once for each of them, and a file that is larger
than memory would come from the disk as often. A node's rows are ascending, so its rows in one page
are a run of them, which two binary searches find.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np

from hedgerow.interfaces import HostArray, Indices, Sums

from .kernels.partition import BEGIN, SAMPLED_END

#: This much of a file is taken to stay in memory while it is in use.
PAGE_BYTES: Final = 2**26

#: Pages grow until a node has this many rows in each, on average. Fewer lie so far apart that
#: little of the file is read twice, and would not pay for clearing a histogram.
_LEAST_ROWS: Final = 2048


def page_edges(n_pages: int, n_rows: int, n_nodes: int, node_rows: int) -> HostArray | None:
    """The rows at which pages start, and their end. None if those nodes are best read whole."""
    n_pages = min(n_pages, node_rows // (_LEAST_ROWS * max(n_nodes, 1)))
    if n_pages < 2 or n_nodes < 2:
        return None
    return (np.arange(n_pages + 1) * n_rows // n_pages).astype(np.uint32)


def sampled_before(order: HostArray, spans: Sums, nodes: Indices, edges: HostArray) -> Sums:
    """(edges, nodes): how many of each node's sampled rows, over all shards, precede each edge."""
    places = _places(order, spans[:, nodes], BEGIN, edges)
    return np.asarray((places - places[0]).sum(axis=1))


def spans_by_page(
    order: HostArray, spans: Sums, nodes: Indices, edges: HostArray
) -> Iterator[Sums]:
    """(shards, nodes, 3) spans: each page's sampled rows of the nodes, and then its others."""
    sampled, others = (_places(order, spans[:, nodes], at, edges) for at in (BEGIN, SAMPLED_END))
    for page in range(len(edges) - 1):
        for places in (sampled, others):
            yield np.stack((places[page], places[page + 1], places[page + 1]), axis=2)


def _places(order: HostArray, spans: Sums, field: int, edges: HostArray) -> Sums:
    """(edges, shards, nodes): the edges' places in `order`, from that field to a span's next."""
    runs = spans[:, :, field : field + 2].reshape(-1, 2).tolist()
    found = [begin + order[begin:end].searchsorted(edges) for begin, end in runs]
    return np.array(found).T.reshape(len(edges), *spans.shape[:2])

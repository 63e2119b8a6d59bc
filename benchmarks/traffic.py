"""Count what the ranks send each other for one boosted tree, on the Dask plugin's links.

The ranks are threads of this process, so that 64 of them fit on a small machine.
"""

import argparse
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import hedgerow as hr
from contenders import Job, hedgerow
from hedgerow.interfaces.cluster import MeshCollective, NetworkConfig, PeerLinks, TransferLoop
from results import Result, print_table
from synthetic import make_data

SHAPE = (1_000_000, 28, 8)
RANKS = (2, 4, 8, 16, 32, 64)
PROJECTED_RANKS = 1000

#: Under column split every rank holds all labels and gradients, and the ranks share one machine.
MOST_RANKS_BY_COLUMN = 16

BEST_FIRST = {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0}


def _counted(name):
    def method(self, *arguments):
        # One operation may be made of others.
        is_outermost, self.is_in_call = not self.is_in_call, True
        self.counts.update(dict.fromkeys(["calls", name], int(is_outermost)))
        try:
            return getattr(MeshCollective, name)(self, *arguments)
        finally:
            self.is_in_call = not is_outermost

    return method


class CountingMesh(MeshCollective):
    is_in_call = False
    memory_limit = 2**40  # Each stands for a machine of its own.
    allreduce, allgather = _counted("allreduce"), _counted("allgather")
    broadcast, reduce_scatter = _counted("broadcast"), _counted("reduce_scatter")

    def exchange(self, message, target, source):
        received = super().exchange(message, target, source)
        self.counts.update(messages=1, bytes=len(received) + 8)
        return received


def per_tree(X, Y, size, by, **parameters):
    """The busiest rank's counts: a fit of three trees less a fit of one, halved."""
    links = [PeerLinks(NetworkConfig("127.0.0.1", "127.0.0.1"), str(n)) for n in range(size)]

    def rank(number):
        own_Y = hr.shard(Y, number, size) if by == "row" else Y
        try:
            mesh = CountingMesh(links[number], number, [n.own for n in links], b"", TransferLoop())
            fits = []
            for trees in (1, 3):
                mesh.counts = Counter()
                model = hedgerow(Job("regression", trees), n_jobs=1, communicator=mesh)
                model.set_params(data_split=by, **parameters)
                model.fit(hr.shard(X, number, size, by), own_Y)
                fits.append(mesh.counts)
            counts = {name: (fits[1][name] - fits[0][name]) / 2 for name in fits[1]}
            return counts | {"links": len(mesh.partners(number, size))}
        finally:
            links[number].close()

    with ThreadPoolExecutor(size) as threads:
        found = list(threads.map(rank, range(size)))
    return {name: max(own[name] for own in found) for name in found[0]}


def projected(counts, size, to_size):
    """From `size` ranks by rows to `to_size`, with the same table, by the steps of a reduction.

    In each step a rank receives sums for a run of ranks, which own at most their share of the
    features, rounded up. The sums get no wider, since a message never covers over half the rows.
    """

    def features_received(n_ranks):
        reaches = [n_ranks, *MeshCollective.distances(n_ranks)]
        runs = (reach - next_one for reach, next_one in pairwise(reaches))
        return sum(math.ceil(run * SHAPE[1] / n_ranks) for run in runs)

    # An allreduce may go round twice. An allgather also carries each rank's length.
    rounds = counts["calls"] + counts["allreduce"]
    n_bytes = counts["bytes"] * features_received(to_size) / features_received(size)
    return {
        "calls": counts["calls"],
        "links": len(MeshCollective.partners(0, to_size)),
        "messages": rounds * len(MeshCollective.distances(to_size)),
        "bytes": n_bytes + 8 * to_size * (counts["allgather"] + counts["allreduce"]),
    }


def _show(title, counts):
    print(
        f"{title:44}{counts['calls']:6.1f} calls{counts['links']:4} links"
        f"{counts['messages']:7.1f} messages{counts['bytes'] / 1e6:7.2f} MB received",
        flush=True,
    )
    return counts


def cluster_rows(shrink=1, sizes=RANKS):
    X, Y = make_data(SHAPE[0] // shrink, *SHAPE[1:])
    by_row = [_show(f"{n} ranks by row", per_tree(X, Y, n, "row")) for n in sizes]
    title = f"{PROJECTED_RANKS:,} ranks by row (projected)"
    far = _show(title, projected(by_row[-1], sizes[-1], PROJECTED_RANKS))
    by_column = [
        _show(f"{n} ranks by column", per_tree(X, Y, n, "column"))
        for n in sizes
        if n <= MOST_RANKS_BY_COLUMN
    ]
    best_first = [
        _show(f"{n} ranks by {by}, 255 leaves, best first", per_tree(X, Y, n, by, **BEST_FIRST))
        for n, by in [(sizes[0], "row"), (sizes[0], "column"), (sizes[-1], "row")]
    ]
    counted = f"the most at {sizes[0]} to {sizes[-1]} ranks"
    for title, runs, name, scale, target, note in [
        ("Calls for a tree of depth 6", by_row + by_column, "calls", 1, 18, counted),
        ("Calls for a tree of 255 leaves", best_first, "calls", 1, 100, counted),
        ("MB into the busiest rank for a tree", by_row + by_column, "bytes", 1e6, 20, counted),
        (f"The same at {PROJECTED_RANKS:,} ranks", [far], "bytes", 1e6, 20, "projected"),
    ]:
        most = max(counts[name] for counts in runs) / scale
        yield Result(title, most, target, note, unit="", is_budget=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", nargs="+", type=int, default=RANKS)
    print_table(cluster_rows(sizes=parser.parse_args().ranks))

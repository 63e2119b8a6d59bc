"""Count the bytes that a Dask worker sends to the others, in each mode of a forest's fit."""

import argparse
from unittest import mock

import hedgerow as hr
from hedgerow.interfaces.cluster import mesh
from scaling import dask_workers, on_workers
from synthetic import make_data

N_RANKS = 2


def megabytes_sent(data, data_split, n_trees):
    """By one rank, on average, in a whole fit."""
    send_message, sent = mesh.send_message, []

    def counted(link, content):
        sent.append(len(content) + 8)
        return send_message(link, content)

    with mock.patch.object(mesh, "send_message", counted):
        hr.ForestRegressor(n_estimators=n_trees, data_split=data_split, verbose=False).fit(*data)
    return sum(sent) / N_RANKS / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    n_rows = parser.parse_args().rows
    print(f"MB that one of {N_RANKS} ranks sends: {n_rows:,} x 28, one target, full-depth trees")
    with dask_workers(N_RANKS, processes=False) as client:
        data = on_workers(client, *make_data(n_rows, 28, 1))
        for data_split in ("row", "column", "broadcast", "local"):
            one, two = (megabytes_sent(data, data_split, n_trees) for n_trees in (1, 2))
            print(f"{data_split:10}{one:9.3f} for a fit of one tree,{two - one:9.3f} for the next")


if __name__ == "__main__":
    main()

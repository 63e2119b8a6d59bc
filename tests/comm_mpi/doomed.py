"""A rank that trains until it is killed. After each round, rank 0 prints every rank's process."""

import os
import sys

import hedgerow as hr
from hedgerow_mpi import MPICollective
from killing import ENDLESS, X, Y, announce_writes, boosting

if __name__ == "__main__":
    checkpoint, by = sys.argv[1:]
    ranks = MPICollective()
    processes = ranks.allgather_objects(os.getpid())
    announce_writes(lambda: ranks.rank or print(*processes, flush=True))
    labels = hr.shard(Y, ranks.rank, ranks.size) if by == "row" else Y
    model = boosting(ENDLESS, communicator=ranks, data_split=by, checkpoint=checkpoint)
    model.fit(hr.shard(X, ranks.rank, ranks.size, by), labels)

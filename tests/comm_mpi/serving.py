"""Ranks that run one pickled function of their collective for each line of input."""

import pickle
import sys

from mpi4py.MPI import COMM_WORLD as WORLD

from hedgerow_mpi import MPICollective, collective

collective.MAX_MESSAGE_BYTES = int(sys.argv[1])

while line := WORLD.bcast(sys.stdin.readline() if WORLD.rank == 0 else None):
    results = WORLD.gather(pickle.loads(bytes.fromhex(line))(MPICollective()))
    if WORLD.rank == 0:
        print(pickle.dumps(results).hex(), flush=True)

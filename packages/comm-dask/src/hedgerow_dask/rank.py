"""The task that runs one rank on a Dask worker."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from distributed import get_worker, secede
from distributed.comm.addressing import get_address_host, parse_address

from hedgerow.interfaces import Batches, FitObservers, Outcome
from hedgerow.interfaces.cluster import (
    MeshCollective,
    NetworkConfig,
    PeerLinks,
    RankConfig,
    RankRunner,
    RankStoppedError,
)

from . import internals
from .allocator import keeping_freed_memory
from .devices import local_rank_of, on_own_device
from .rpc import NoSuchRankError, find_runner, registered
from .stowing import as_share
from .worker_memory import make_room, usable_memory

_ENCRYPTED_SCHEMES: Final = ("tls", "wss")
_SECONDS_BETWEEN_CHECKS: Final = 0.05


@dataclass(frozen=True)
class OutcomeSummary:
    """A rank's outcome, with only a description of what stays on its worker."""

    result: Any
    has_part: bool
    rows: tuple[tuple[int, ...], Any] | None  #: the shape and dtype of `Outcome.rows`


def run_rank(group_id: str, rank: int) -> None:
    """Run one rank, as a task that lasts until the client releases its future."""
    worker = get_worker()
    task = worker.get_current_task()
    # Two fits could otherwise each hold a thread that the other is waiting for.
    secede()
    runner = WorkerRank(rank, worker, task)
    with registered(group_id, rank, runner):
        runner.run()


def hand_over(group_id: str, rank: int, pieces: Mapping[str, list[list[Any]]]) -> None:
    """Give a rank its data, as a task. Dask would keep the inputs of `run_rank` to the end."""
    if (runner := find_runner(group_id, rank)) is None:
        raise NoSuchRankError("A rank is no longer running on its worker.")
    runner.tables = {name: as_share(bands) for name, bands in pieces.items()}


def network_of(worker: Any) -> NetworkConfig:
    """Return a worker's own network interface and TLS settings, which its links use too."""
    scheme, _ = parse_address(worker.address)
    if scheme == "inproc":
        hosts = "127.0.0.1", "127.0.0.1"
    else:
        hosts = get_address_host(worker.listen_address), get_address_host(worker.address)
    if scheme not in _ENCRYPTED_SCHEMES and not worker.security.require_encryption:
        return NetworkConfig(*hosts)
    server = worker.security.get_listen_args("worker")["ssl_context"]
    return NetworkConfig(*hosts, server, worker.connection_args["ssl_context"])


class WorkerRank(RankRunner):
    """A rank on a Dask worker. The client's calls reach it through `rpc`."""

    def __init__(self, rank: int, worker: Any, task: Any) -> None:
        super().__init__(rank, PeerLinks(network_of(worker), worker.address))
        self.tables: dict[str, Any] = {}
        self._worker = worker
        self._task = task

    def is_wanted(self) -> bool:
        # This also detects a dead client.
        return internals.is_wanted(self._worker, self._task)

    def run(self) -> None:
        super().run()
        self.tables = {}
        # Stay alive, since the client may still ask for this rank's error, snapshot or outcome.
        while self.is_wanted():
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        # A traceback leads back here, and that cycle would keep the training data alive.
        self._error = None

    def train(self, config: RankConfig, ranks: MeshCollective, observers: FitObservers) -> Outcome:
        worker = self._worker
        self.tables = {**config.inputs.tables, **self.tables}
        make_room(worker, sum(t.n_bytes for t in self.tables.values() if isinstance(t, Batches)))
        ranks.scratch_folder, ranks.local_rank = worker.local_directory, local_rank_of(worker)
        if limit := usable_memory(worker):
            workers = [peer.worker for peer in config.peers]
            ranks.memory_limit = limit // workers.count(workers[ranks.rank])
        # This thread ends with the rank, so it can stay on the device.
        backend = config.assignment.take_device(ranks.local_rank)
        self.tables = {name: on_own_device(table, backend) for name, table in self.tables.items()}
        arguments = config.inputs.with_tables(self.tables).arguments()
        with keeping_freed_memory():
            return config.assignment.run(
                ranks, internals.thread_count(worker), arguments, observers
            )

    def outcome_summary(self) -> OutcomeSummary:
        """Wait for this rank to end, and summarise its outcome for the client."""
        self._wait_until(lambda: self._ended)
        if (outcome := self.outcome) is None:
            raise RankStoppedError(f"Rank {self.rank} has failed.")
        rows = None if outcome.rows is None else (outcome.rows.shape, outcome.rows.dtype)
        return OutcomeSummary(outcome.result, outcome.part is not None, rows)

"""The Spark task that runs one rank."""

import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any, Final

import cloudpickle
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext

from hedgerow.interfaces import FitObservers, Outcome, cluster

from .tables import StowedTable

#: A result goes through Spark in rows of this size, which is well within Spark Connect's limit.
_ROW_BYTES: Final = 2**23


def run_attended(spark_host: str | None, driver: Any, secret: bytes, batches: Any) -> Iterator[Any]:
    """Train while answering the driver's calls. The result goes by that link too."""
    cluster.run_for_direct_group(ExecutorRank(spark_host, batches), driver, secret)
    yield from ()


def run_unattended(spark_host: str | None, config: Any, batches: Any) -> Iterator[Any]:
    """Train in a barrier stage with no link to the driver, and yield the pickled result."""
    runner = ExecutorRank(spark_host, batches)
    addresses = TaskContext.get().allGather(pickle.dumps(runner.address()).hex())
    runner.start(replace(config, peers=[pickle.loads(bytes.fromhex(own)) for own in addresses]))
    runner.run()
    content = cloudpickle.dumps((runner.address().worker, runner.halt(), runner.result()))
    for start in range(0, len(content), _ROW_BYTES):
        yield pa.record_batch(
            {"rank": [runner.rank], "content": [content[start : start + _ROW_BYTES]]}
        )


def assigned_gpu(default: int) -> int:
    """Return the number of the GPU that Spark has given this task, if it schedules them."""
    gpus = TaskContext.get().resources().get("gpu")
    return int(gpus.addresses[0]) if gpus else default


class ExecutorRank(cluster.RankRunner):
    """A rank whose rows are its task's input. It listens on the interface that Spark uses."""

    def __init__(self, spark_host: str | None, batches: Iterator[Any]) -> None:
        host = os.environ.get("SPARK_LOCAL_IP") or cluster.address_towards(spark_host)
        links = cluster.PeerLinks(cluster.NetworkConfig(host, host), f"{host} (pid {os.getpid()})")
        super().__init__(TaskContext.get().partitionId(), links)
        self._batches = batches

    def train(self, config: Any, ranks: cluster.MeshCollective, observers: FitObservers) -> Outcome:
        hosts, inputs, task = [peer.host for peer in config.peers], config.inputs, config.assignment
        ranks.local_rank = assigned_gpu(hosts[: self.rank].count(hosts[self.rank]))
        ranks.scratch_folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
        task.take_device(ranks.local_rank)
        set_of = {name: at for at, names in enumerate(inputs.sets) for name in names}
        with ExitStack() as files:
            tables = {}
            for name, reader in inputs.tables.items():
                if task.by == "column" and name.startswith("X"):
                    reader.kept = slice(
                        *(reader.width * (self.rank + n) // len(hosts) for n in (0, 1))
                    )
                # The file has no name, so it cannot outlive a process that is killed.
                file = files.enter_context(TemporaryFile(dir=ranks.scratch_folder))
                tables[name] = StowedTable(reader, file)
            for batch in self._batches:
                sets = [batch.filter(pc.equal(batch["set"], at)) for at in range(len(inputs.sets))]
                for name, table in tables.items():
                    table.add(sets[set_of[name]])
            arguments = inputs.with_tables(tables).arguments()
            outcome: Outcome = task.run(ranks, TaskContext.get().cpus(), arguments, observers)
        return outcome

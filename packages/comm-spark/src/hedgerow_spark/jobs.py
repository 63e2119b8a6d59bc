"""Spark jobs that can be watched and cancelled, and the job that tries out the executors."""

import itertools
import os
import pickle
import re
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, Final, Self

import cloudpickle
import pyarrow as pa
from pyspark import inheritable_thread_target

from hedgerow.interfaces import CommunicationError, HedgerowError, PluginError, cluster

#: How many seconds a fit with no `timeout` waits for slots that it needs.
PATIENCE: Final = 60.0

#: The search for slots begins with this many tasks at most, and ends at `_MOST_RANKS`.
_FIRST_TASKS: Final = 16
_MOST_RANKS: Final = 512
_SLOT_SCHEMA: Final = "executor string, start double, stop double, reaches boolean"


def on_executors(function: Callable[[Any], Iterator[Any]]) -> Callable[[Any], Iterator[Any]]:
    """Wrap a function of batches in a check of the executor, which runs even without Hedgerow."""
    content, wanted = cloudpickle.dumps(function), import_module("hedgerow").__version__

    def checked(batches):  # type: ignore[no-untyped-def]  # Spark would interpret annotations.
        try:
            if (found := import_module("hedgerow").__version__) != wanted:
                raise ImportError(f"it has version {found}")
            import_module("hedgerow_spark")
        except ImportError as error:
            raise ImportError(
                f"An executor's Python, {sys.executable}, lacks Hedgerow {wanted}: {error}. "
                "Install it with the spark extra on every executor, or set PYSPARK_PYTHON."
            ) from None
        yield from pickle.loads(content)(batches)

    return checked


class SparkJob:
    """Collects a frame's `rows` on another thread. Leaving its `with` block cancels it."""

    def __init__(self, frame: Any) -> None:
        session, self._tag = frame.sparkSession, f"hedgerow-{secrets.token_hex(8)}"
        # Outside Spark Connect, a session's tag can cancel a job only from the job's own thread.
        if context := getattr(session, "sparkContext", None):
            self._add_tag, self._cancel = context.addJobTag, context.cancelJobsWithTag
        else:
            self._add_tag, self._cancel = session.addTag, session.interruptTag
        self.rows: list[Any] = []
        self._error: Exception | None = None
        self._ended = threading.Event()
        # The job keeps the caller's job group, scheduler pool and tags.
        collect = inheritable_thread_target(session)(self._collect)
        threading.Thread(target=collect, args=[frame], daemon=True).start()

    def _collect(self, frame: Any) -> None:
        try:
            self._add_tag(self._tag)
            self.rows = frame.collect()
        except Exception as error:
            self._error = error
        self._ended.set()

    def wait(self, seconds: float | None) -> None:
        """Wait that long for the job to end, and raise if it has failed."""
        if self._ended.wait(seconds) and self._error:
            if found := re.search(r"ImportError: (An executor's Python.*)", str(self._error)):
                raise PluginError(found[1])
            if re.search("SPARK_JOB_CANCELLED|OPERATION_CANCELED", str(self._error)):
                raise CommunicationError("The fit's job was cancelled in Spark.") from self._error
            raise self._error

    def wait_for_ranks(self, seconds: float | None) -> None:
        """Wait for a job of ranks. Its frames were computed before, so a failure is a loss."""
        try:
            self.wait(seconds)
        except HedgerowError:
            raise
        except Exception as error:
            summary = " ".join(str(error).partition("\n\tat ")[0].split())
            raise cluster.RankLostError(f"Spark ended the ranks' job: {summary:.500}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Repeatedly, since a job that is still being planned cannot be cancelled yet.
        deadline = time.monotonic() + 10
        while not self._ended.wait(0.1) and time.monotonic() < deadline:
            self._cancel(self._tag)


def count_slots(
    session: Any, least: int, driver: cluster.PeerAddress, timeout: float | None
) -> tuple[int, bool]:
    """Return how many tasks run at once, and whether they reach the driver. Raise if too few do.

    The DataFrame API tells neither, so short jobs try it out.
    """
    deadline = time.monotonic() + (timeout or PATIENCE)
    n_slots, most, is_reached = 0, max(least, _FIRST_TASKS), True
    for n_tries in itertools.count():
        # Spark's default parallelism is the first guess, but it may be set to anything.
        is_waiting = n_tries > 0 and n_slots < least
        tasks = session.range(0, _MOST_RANKS, 1, least if is_waiting else None).coalesce(most)
        # Dynamic allocation adds executors only for tasks that have waited for a second.
        task = on_executors(partial(_hold_slot, driver, 2 if is_waiting and n_tries > 1 else 0.25))
        with SparkJob(tasks.mapInArrow(task, _SLOT_SCHEMA)) as job:
            job.wait(timeout and deadline - time.monotonic())
        n_before, n_slots = n_slots, max(n_slots, _most_at_once(job.rows))
        is_reached = is_reached and all(row.reaches for row in job.rows)
        # Python workers that are new may start too far apart to overlap, so look at them again.
        if n_slots >= least and (n_slots == n_before or len(job.rows) <= n_slots < most):
            break
        if n_slots < least and time.monotonic() > deadline:
            raise CommunicationError(
                f"The fit needs slots for {least} rank(s), but Spark ran only {n_slots} task(s) at "
                f"once within {timeout or PATIENCE:g} seconds. Lower min_workers or "
                "spark.task.cpus, add executors, or raise timeout to wait for them."
            )
        most = max(least, 4 * n_slots)
    return n_slots, is_reached


def _most_at_once(tasks: list[Any]) -> int:
    """Return how many tasks overlapped. Clocks may differ, so each executor has its own count."""
    counts: dict[str, int] = {}
    for executor, start, *_ in tasks:
        running = sum(own.executor == executor and own.start <= start < own.stop for own in tasks)
        counts[executor] = max(running, counts.get(executor, 0))
    return sum(counts.values())


def _hold_slot(driver: cluster.PeerAddress, seconds: float, batches: Any) -> Iterator[Any]:
    start = time.time()
    time.sleep(seconds)
    # An executor's Python workers have one parent.
    row = {"executor": f"{socket.gethostname()} {os.getppid()}", "start": start}
    yield pa.RecordBatch.from_pylist([row | {"stop": time.time(), "reaches": driver.answers()}])
    list(batches)

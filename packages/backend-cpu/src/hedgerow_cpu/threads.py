"""A pool of threads for kernels that release the GIL.

numba's own threading layers either abort under two Python threads or kill forked children.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, Final, Generic, Protocol, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

#: Waking a thread takes about as long as a simple loop over this many cells.
GRAIN: Final = 2**17


class Work(Protocol):
    def work(self, reported: type[BaseException]) -> None:
        """Take part in the work. Each invited helper calls this once it is free."""


class _Job(Generic[T, R]):
    """Tasks that any number of threads take one at a time.

    A helper may still hold the job after `finish` has returned. By then neither the job nor that
    thread refers to the function, a task or a result, any of which may hold the user's data.
    """

    def __init__(self, function: Callable[[T], R], tasks: Sequence[T]) -> None:
        calls: list[Callable[[], R]] = [
            partial(contextvars.copy_context().run, function, task) for task in tasks
        ]
        self._waiting = list(enumerate(calls))[::-1]
        self._outcomes: list[tuple[int, Any, BaseException | None]] = []
        self._finished: SimpleQueue[None] = SimpleQueue()
        self._n_tasks = len(tasks)

    def work(self, reported: type[BaseException]) -> None:
        """Run tasks until none is left. Errors of type `reported` are kept for `finish`."""
        while self._run_next(reported):
            self._finished.put(None)

    def _run_next(self, reported: type[BaseException]) -> bool:
        """Run a task if one is left. Returning lets go of it before it is reported as finished."""
        try:
            index, call = self._waiting.pop()
        except IndexError:
            return False
        try:
            self._outcomes.append((index, call(), None))
        except reported as error:
            self._outcomes.append((index, None, error))
        return True

    def finish(self) -> list[R]:
        """Run tasks here too, in case all helper threads are busy, and return all results."""
        try:
            self.work(Exception)
            for _ in range(self._n_tasks):
                self._finished.get()
            outcomes = sorted(self._outcomes)
        finally:
            self._waiting.clear()
            self._outcomes.clear()
        for _, _, error in outcomes:
            if error is not None:
                raise error
        return [result for _, result, _ in outcomes]


class _Helpers:
    """The threads of this process, shared by all fits and started as they are first needed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Work] = SimpleQueue()
        self._starting = threading.Lock()
        self._count = 0

    def invite(self, job: Work, count: int, at_least: int = 0) -> None:
        # If the system refuses more threads, the existing ones do the work.
        with self._starting, suppress(RuntimeError):
            while self._count < (max(count, at_least) if count > 0 else 0):
                threading.Thread(target=self._serve, name="hedgerow-cpu", daemon=True).start()
                self._count += 1
        for _ in range(min(count, self._count)):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            # Even `sys.exit` in a user's objective must reach the caller, who is waiting.
            self._jobs.get().work(BaseException)


class _Waiting(threading.local):
    #: Set to 1, it dismisses the helpers that wait in compiled code for this thread's next phase.
    dismissal: Any = [0]  # noqa: RUF012


helpers, waiting = _Helpers(), _Waiting()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.reset)


class Threads:
    """A share of the pool: the caller and up to ``count - 1`` helpers."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, function: Callable[[T], R], tasks: Sequence[T], cells: float = np.inf) -> list[R]:
        """Map `function` over `tasks` on threads, or on this one if the work, `cells`, is small."""
        if self.count == 1 or len(tasks) < 2 or cells < 2 * GRAIN:
            return [function(task) for task in tasks]
        job, waiting.dismissal[0] = _Job(function, tasks), 1
        helpers.invite(job, min(self.count, len(tasks)) - 1)
        return job.finish()

    def over_rows(self, function: Callable[[slice], R], shape: tuple[int, ...]) -> list[R]:
        """Give each thread one run of the rows of an array of this shape."""
        if (parts := min(self.count, shape[0] * shape[1] // GRAIN)) < 2:
            return [function(slice(0, shape[0]))]
        return self.map(function, even_slices(shape[0], parts))


def even_slices(length: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(length * i // parts for i in range(parts + 1))]


def blocks_of(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]

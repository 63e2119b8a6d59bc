"""Running a job of `kernels.team`: its steps, and the helpers that join it."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Final

import numpy as np
from numba import types

from .kernels import team
from .kernels.steps import N_STEPS
from .kernels.workspace import Workspace
from .memory import aligned_zeros
from .threads import helpers, waiting

#: Python gets its turn, for Ctrl-C, after about this many nanoseconds of work.
SLICE: Final = 5e7

#: A phase of fewer nanoseconds stays on one thread.
_GRAIN: Final = 3000.0

_leaders: set[int] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leaders.clear)


def usable_cores() -> int:
    """Return how many threads may wait by spinning: one for each core, if they can yield."""
    if not _sched_yield():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team:
    """A job's workspace, with the fields that `kernels.team` needs beside the given ones."""

    def __init__(self, n_threads: int, most_tasks: int, **fields: Any) -> None:
        self.n_threads = n_threads
        self._owned: dict[int, Sequence[Workspace]] = {}
        self.job = Workspace(
            steps=np.zeros((N_STEPS, 1 + n_threads), np.int64),
            signals=aligned_zeros(team.SEATS + n_threads, np.int64),
            claims=aligned_zeros(most_tasks, np.int64),
            sched_yield=_sched_yield(),
            n_threads=n_threads,
            grain=_GRAIN,
            **fields,
            **dict.fromkeys(
                ("planner", "stage", "stopped", "first_step", "stop_step", "n_tasks"), 0
            ),
            cost=0.0,
            spent=0.0,
        )
        self._helpers = _Helpers(self.job, n_threads)

    def bind(self, number: int, step: Any, owned: Sequence[Workspace]) -> None:
        """Compile a step. `owned` has a workspace for each thread, or one for all."""
        self._owned[number] = owned
        self.job.steps[number, 0] = _address(step, self.job._numba_type_, owned[0]._numba_type_)
        self.job.steps[number, 1:] = [own.address for own in owned]

    def run(self, planner: int, stage: int, between: Callable[[int], bool], linger: bool) -> None:
        """Lead until `between`, which is told why each stretch stopped, returns False.

        With `linger`, the helpers then wait for a moment, since another run is about to follow.
        """
        self.job.update(planner=planner, stage=stage, spent=0.0)
        signals, leader, is_done = self.job.signals, threading.get_ident(), False
        waiting.dismissal = signals[team.DISMISSED :]
        try:
            _leaders.add(leader)
            while not is_done:
                self._helpers.invite()
                is_done = not between(team.lead(self.job, SLICE))
        finally:
            _leaders.discard(leader)
            signals[team.PATIENCE], signals[team.DISMISSED] = 0, not (linger and is_done)


class _Helpers:
    """What a team's helpers hold. They may leave late, so it is without the steps' memory."""

    def __init__(self, job: Workspace, n_threads: int) -> None:
        self.job, self.n_threads = job, n_threads
        self._counting = threading.Lock()
        self._leader_core: int | None = None

    def work(self, reported: type[BaseException]) -> None:
        signals, is_wanted = self.job.signals, True
        while is_wanted:
            _leave_core(self._leader_core)
            was_dismissed = team.assist(self.job)
            with self._counting:
                # The next run may have begun while this thread waited for the GIL.
                is_wanted = was_dismissed and not signals[team.DISMISSED]
                signals[team.INVITED] -= not is_wanted

    def invite(self) -> None:
        """Call in as many helpers as there are cores that other fits of this process leave."""
        if self.n_threads == 1:
            return
        _address(team.assist, self.job._numba_type_)
        signals, self._leader_core = self.job.signals, _present_core()
        with self._counting:
            wanted = min(self.n_threads, usable_cores() // len(_leaders)) - 1
            count = max(wanted - int(signals[team.INVITED]), 0)
            signals[team.INVITED] += count
            signals[team.DISMISSED] = wanted <= 0
        helpers.invite(self, count, at_least=self.n_threads - 1)


def _present_core() -> int | None:
    return _libc().sched_getcpu() if hasattr(os, "sched_setaffinity") else None


def _leave_core(core: int | None) -> None:
    """Move this thread off the leader's core, where Linux may leave both for milliseconds."""
    if core is not None and core == _present_core():
        with suppress(OSError):
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, cores - {core})
            os.sched_setaffinity(0, cores)


@cache
def _address(kernel: Any, *workspaces: Any) -> int:
    """Compile a kernel now, on this thread. Only a step, of two workspaces, has an address."""
    is_step = len(workspaces) == 2
    kernel.compile(arguments := (*workspaces, *[types.int64] * 3 * is_step))
    compiled = kernel.overloads[arguments]
    return int(types.CompileResultWAP(compiled).__wrapper_address__()) if is_step else 0


@cache
def _libc() -> Any:
    """Return the C library, loaded so that its functions keep the GIL."""
    return ctypes.PyDLL(None)


@cache
def _sched_yield() -> int:
    return ctypes.cast(_libc().sched_yield, ctypes.c_void_p).value or 0 if os.name == "posix" else 0

"""Threads that stay in compiled code, and share out the tasks of one phase after another.

The leader plans each phase and works on it too. It waits only for tasks that a helper has claimed,
so a helper may come late or leave at any time. A task is a call of one or more *steps*, which are
kernels of ``(job, own, thread, task, option)``. `job` is the workspace that all share, and `own` is
the step's on that thread. ``job.steps``, (steps, 1 + threads), has each step's address, or zero,
and then that of its workspace for each thread.
"""

import platform
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.interfaces import Sums

from .compiling import inlined, kernel, routine, signed
from .simd import address_of

# Places in `job.signals`. Those that different threads write are a cache line apart.
_PHASE, _DONE, INVITED, DISMISSED, SEATS = range(0, 80, 16)
_N_TASKS, _FIRST_STEP, _STOP_STEP, PATIENCE = range(_PHASE + 1, _PHASE + 5)

#: What `lead` returns, beside the reasons that a planning step gives in `job.stopped`.
RUNNING: Final = 0

#: A waiting thread gives its core to any other after this many looks.
_SPINS: Final = 64

#: A helper leaves after this many looks in vain, about two milliseconds, and one more for each
#: few nanoseconds that the present phase should take.
_LEAST_LOOKS, _NANOSECONDS = 2**16, 4

#: It also leaves when it has missed this many phases in a row this often: the cores are short.
_MISSED, _STRIKES = 16, 3

_WORD: Final = ir.IntType(64)


def _atomic(generate: Any) -> Any:
    def at_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments, _WORD)
        return generate(builder, address, *arguments[2:])

    return at_address


@intrinsic
def _load(typing: Any, words: Any, at: Any) -> Any:
    generate = _atomic(lambda builder, address: builder.load_atomic(address, "acquire", 8))
    return types.int64(words, types.intp), generate


@intrinsic
def _store(typing: Any, words: Any, at: Any, value: Any) -> Any:
    def generate(builder: Any, address: Any, value: Any) -> None:
        builder.store_atomic(value, address, "release", 8)

    return types.void(words, types.intp, types.int64), _atomic(generate)


@intrinsic
def _add(typing: Any, words: Any, at: Any, value: Any) -> Any:
    generate = _atomic(lambda builder, *terms: builder.atomic_rmw("add", *terms, "acq_rel"))
    return types.int64(words, types.intp, types.int64), generate


@intrinsic
def _replace(typing: Any, words: Any, at: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the word is as expected, and say whether it was."""

    def generate(builder: Any, *arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)

    return types.boolean(words, types.intp, types.int64, types.int64), _atomic(generate)


@intrinsic
def _pause(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


@intrinsic
def _call_address(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a C function of these workspaces and integers, and ignore its result."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        values = cgutils.unpack_tuple(builder, given[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)

    return types.void(types.int64, arguments), generate


@intrinsic
def call(typing: Any, job: Any, number: Any, thread: Any, task: Any, option: Any) -> Any:
    """Run a step, unless the job has none of that number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        steps = context.get_getattr(job, "steps")(context, builder, job, arguments[0], "steps")
        table = context.make_array(job.fields["steps"])(context, builder, steps)
        row = builder.gep(
            table.data, [builder.mul(arguments[1], builder.extract_value(table.shape, 1))]
        )
        function = builder.load(row)
        own = builder.load(builder.gep(row, [builder.add(arguments[2], _WORD(1))]))
        with builder.if_then(builder.icmp_signed("!=", function, _WORD(0))):
            values = [arguments[0], own, *arguments[2:]]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            builder.call(builder.inttoptr(function, kind.as_pointer()), values)

    return types.void(job, *[types.int64] * 4), generate


@inlined
def _wait(job: Any, n_looks: int) -> None:
    if n_looks % _SPINS == _SPINS - 1:
        _call_address(job.sched_yield, ())
    _pause()


@inlined
def lock(job: Any, locks: Sums, at: int) -> None:
    n_looks = 0
    while not _replace(locks, at, 0, 1):
        _wait(job, n_looks)
        n_looks += 1


@inlined
def unlock(locks: Sums, at: int) -> None:
    _store(locks, at, 0)


@inlined
def n_working(job: Any) -> int:
    """Return how many threads a plan should provide for."""
    count: int = job.n_threads if _load(job.signals, INVITED) else 1
    return count


@inlined
def plan_phase(job: Any, first_step: int, stop_step: int, n_tasks: int, cost: float) -> None:
    """Plan tasks that take `cost` nanoseconds in all. Task i is meant for thread i % n_threads."""
    job.first_step, job.stop_step, job.n_tasks, job.cost = first_step, stop_step, n_tasks, cost


@routine
def _take_tasks(job: Any, thread: int, phase: int) -> None:
    """Run this thread's own tasks in order, and then other threads' tasks from the end.

    A claim holds its phase's number until it is taken. So a helper that was held up, and has read
    the size of a later phase, takes nothing.
    """
    signals, claims, n_done = job.signals, job.claims, 0
    n_tasks, first, stop = signals[_N_TASKS], signals[_FIRST_STEP], signals[_STOP_STEP]
    n_own = (n_tasks - thread + job.n_threads - 1) // job.n_threads
    for turn in range(n_own + n_tasks):
        task = thread + turn * job.n_threads if turn < n_own else n_own + n_tasks - 1 - turn
        if _load(claims, task) == phase and _replace(claims, task, phase, 0):
            for number in range(first, stop):
                call(job, number, thread, task, 0)
            n_done += 1
    if n_done:
        _add(signals, _DONE, n_done)


@kernel
def lead(job: Any, allowance: float) -> int:
    """Plan and run phases until a plan stops, or they have cost `allowance`."""
    signals, limit = job.signals, job.spent + allowance
    job.stopped = RUNNING
    while job.spent < limit:
        job.n_tasks = job.cost = 0
        call(job, job.planner, 0, 0, job.stage)
        if job.stopped != RUNNING:
            break
        n_tasks, job.spent = job.n_tasks, job.spent + job.cost + job.grain
        if job.cost >= job.grain:
            _store(signals, PATIENCE, signed(job.cost) // _NANOSECONDS)
        if n_tasks < 2 or job.cost < job.grain or not _load(signals, INVITED):
            for task in range(n_tasks):
                for number in range(job.first_step, job.stop_step):
                    call(job, number, 0, task, 0)
            continue
        phase, n_looks = signals[_PHASE] + 1, 0
        signals[_DONE] = 0
        for task in range(n_tasks):
            _store(job.claims, task, phase)
        signals[_N_TASKS], signals[_FIRST_STEP] = n_tasks, job.first_step
        signals[_STOP_STEP] = job.stop_step
        _store(signals, _PHASE, phase)
        _take_tasks(job, 0, phase)
        while _load(signals, _DONE) < n_tasks:
            _wait(job, n_looks)
            n_looks += 1
    stopped: int = job.stopped
    return stopped


@kernel
def assist(job: Any) -> bool:
    """Take a free seat, with its working memory, and work. True if it was dismissed."""
    signals, thread = job.signals, 1
    while thread < job.n_threads and not _replace(signals, SEATS + thread, 0, 1):
        thread += 1
    if thread == job.n_threads:
        return False
    last, n_looks, strikes = max(_load(signals, _PHASE) - 1, 0), 0, 0
    while strikes < _STRIKES and not _load(signals, DISMISSED):
        phase = _load(signals, _PHASE)
        if phase == last:
            if n_looks > _LEAST_LOOKS + _load(signals, PATIENCE):
                break
            _wait(job, n_looks)
            n_looks += 1
        else:
            strikes += phase - last > _MISSED
            last, n_looks = phase, 0
            _take_tasks(job, thread, phase)
    _store(signals, SEATS + thread, 0)
    return bool(strikes < _STRIKES and n_looks <= _LEAST_LOOKS + _load(signals, PATIENCE))

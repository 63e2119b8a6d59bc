"""How fits behave when they share the cores, and how soon they stop."""

import os
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from contenders import Job, hedgerow
from isolation import PATIENCE, Isolated
from races import duration
from results import Result
from synthetic import make_data

_N_FITS = 4

_ENDLESS_FIT = """
import contenders, signal, synthetic
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
X, y = synthetic.make_data({n_rows}, 28, 1, binary=True)
model = contenders.{library}(contenders.Job("binary", 2))
model.fit(X[:5000], y[:5000]).set_params(n_estimators=1000)
try:
    print(flush=True)
    model.fit(X, y)
except KeyboardInterrupt:
    print(flush=True)
"""


class _Fitter:
    """Each fit asks for twice as many threads as there are cores."""

    def __init__(self, n_rows, job):
        self._data, self._job = make_data(n_rows, 28, 1, binary=True), job
        self._fit(replace(job, n_trees=2))

    def fit(self):
        self._fit(self._job)

    def _fit(self, job):
        hedgerow(job, n_jobs=2 * os.cpu_count()).fit(*self._data)


def four_fits_at_once(method):
    arguments = 50_000 // method.shrink, Job("binary", max(2, 300 // method.shrink))
    seconds = PATIENCE * method.cap
    with ExitStack() as stack:
        processes = [stack.enter_context(Isolated(_Fitter, *arguments)) for _ in range(_N_FITS)]
        for process in processes:
            process.wait(seconds)
        fits = [lambda process=process: process.call("fit", seconds) for process in processes]
        yield _at_once_over_in_turn("processes", fits, method)
    yield _at_once_over_in_turn("threads", [_Fitter(*arguments).fit] * _N_FITS, method)


def _at_once_over_in_turn(kind, fits, method):
    runs = [(_seconds(fits, len(fits)), _seconds(fits, 1)) for _ in range(method.repeats)]
    at_once, in_turn = map(statistics.median, zip(*runs, strict=True))
    title, note = (
        f"Four fits at once, in {kind}",
        f"{duration(at_once)}; in turn {duration(in_turn)}",
    )
    return Result(title, at_once / in_turn, 1.2, note, is_budget=True)


def _seconds(fits, n_at_once):
    start = time.perf_counter()
    with ThreadPoolExecutor(n_at_once) as pool:
        list(pool.map(lambda fit: fit(), fits))
    return time.perf_counter() - start


def ctrl_c(method):
    waits = [
        _seconds_to_stop(library, 1_000_000 // method.shrink, delay / method.shrink)
        for library in ("hedgerow", "hedgerow_best_first", "hedgerow_forest")
        for delay in (0.3, 2)
    ]
    note = f"the longest of {len(waits)}, while binning or growing on 1M x 28"
    yield Result("Ctrl-C", max(waits), 1, note, unit=" s", is_budget=True)


def _seconds_to_stop(library, n_rows, delay):
    command = [sys.executable, "-c", _ENDLESS_FIT.format(library=library, n_rows=n_rows)]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(delay)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        if not process.stdout.readline():
            raise RuntimeError("The fit ended in another way than by KeyboardInterrupt.")
        return time.perf_counter() - start

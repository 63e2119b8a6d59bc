"""An object in a process of its own, which is ended when a call takes too much time or memory."""

import multiprocessing
import os
import time
from contextlib import suppress
from textwrap import shorten

from memory import resident_mib

#: Loading data, importing and compiling, which are never timed, may take this many times the cap.
#: So may Hedgerow, since a row has no figure without it.
PATIENCE = 10

_MOST_MIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20 / 2
_POLL_SECONDS = 0.25

# `import hedgerow` sets this under a memory limit. But a fit here gets its limit only after the
# server has imported pandas, and with it PyArrow.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

# The server imports these once. It starts no thread pool, so its children can.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["numpy", "pandas", "sklearn.metrics"])


class StoppedError(Exception):
    def __init__(self, reason, seconds=None):
        super().__init__(reason)
        #: How long the call had run when it met a cap. None if it failed.
        self.seconds = seconds


class Isolated:
    """It is made in the background, so that several can be at once. `wait` for that first."""

    def __init__(self, make, *arguments):
        self._link, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs, make, arguments))
        self._process.start()
        theirs.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.join()

    def call(self, method, seconds, *arguments):
        self._link.send((method, arguments))
        return self.wait(seconds)

    def wait(self, seconds):
        start = time.perf_counter()
        try:
            while not self._link.poll(_POLL_SECONDS):
                self._check_caps(time.perf_counter() - start, seconds)
            failure, answer = self._link.recv()
        except (EOFError, OSError):
            failure = "its process ended"
        if failure:
            raise StoppedError(f"failed: {failure}")
        return answer

    def _check_caps(self, spent, seconds):
        too_large = resident_mib(process=self._process.pid) > _MOST_MIB
        if too_large or spent > seconds:
            self.__exit__()
            if too_large:
                raise StoppedError(f"over {_MOST_MIB / 1024:.0f} GiB after {spent:.0f} s", spent)
            raise StoppedError(f"over {seconds:.3g} s", seconds)


def call_once(function, *arguments, seconds):
    """``function(*arguments)`` in a process of its own."""
    with Isolated(_Call, function, arguments) as process:
        process.wait(PATIENCE * seconds)
        return process.call("run", seconds)


class _Call:
    def __init__(self, function, arguments):
        self.run = lambda: function(*arguments)


def _serve(link, make, arguments):
    with suppress(KeyboardInterrupt):
        try:
            served = make(*arguments)
            link.send((None, None))
            while True:
                method, given = link.recv()
                link.send((None, getattr(served, method)(*given)))
        except EOFError:
            return
        except Exception as error:
            link.send((shorten(f"{type(error).__name__}: {error}", 70, placeholder=" ..."), None))

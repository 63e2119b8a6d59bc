"""Telling a user at a terminal or in a notebook why the first fit on a machine is slow."""

import sys
from typing import Any

from numba.core import event

from hedgerow.interfaces import is_watched

_MESSAGE = (
    "Hedgerow is compiling its kernels for this machine, which can take 20 seconds. This "
    "happens once for each kind of fit, and they are kept on disk."
)


class _FirstCompile(event.Listener):  # type: ignore[misc]
    has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith(__package__)
        if is_ours and not self.has_spoken and is_watched():
            self.has_spoken = True
            print(_MESSAGE, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


LISTENER = _FirstCompile()


def announce_compiling() -> None:
    """Listen for numba's compile event, which comes only for code that its cache lacks."""
    event.register("numba:compile", LISTENER)

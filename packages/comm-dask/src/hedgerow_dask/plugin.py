"""Registers the launcher for Dask collections. Dask is not imported for any other `X`."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from hedgerow.interfaces import ForScheduler, Launcher, Plugin, hookimpl


def _claim(X: Any) -> Launcher | None:
    if not (hasattr(type(X), "__dask_graph__") or isinstance(X, ForScheduler)):
        return None
    from .launcher import DaskLauncher

    return DaskLauncher()


@hookimpl
def hedgerow_launchers() -> Iterable[Plugin[Callable[[Any], Launcher | None]]]:
    return [Plugin("dask", _claim, interface_version=2, check=lambda: import_module("distributed"))]

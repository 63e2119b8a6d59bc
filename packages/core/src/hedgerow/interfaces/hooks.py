"""The pluggy hooks. They only hand out factories: none is called while a tree grows.

A plugin is a light module, named in the entry-point group ``hedgerow``, that imports its library
inside its factories. That way one broken library cannot stop the others.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Generic, TypeVar

import pluggy

from .backend import TreeBackend
from .collective import Collective
from .exporter import PortableModel
from .launcher import Launcher
from .objectives import Metric, Objective
from .sources import Source, SourceRequest
from .splits import SplitEvaluator

#: Incremented when a plugin that was written for the previous version would no longer work.
INTERFACE_VERSION: Final = 2

hookspec = pluggy.HookspecMarker("hedgerow")
hookimpl = pluggy.HookimplMarker("hedgerow")

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Execution:
    """The threads and device that a job runs on. Nothing here changes the model."""

    n_threads: int = 1
    #: The rank's position among the ranks on its machine, by which it may pick a device.
    local_rank: int = 0


@dataclass(frozen=True)
class Plugin(Generic[T_co]):
    """A named factory that a package supplies, such as a back end, an objective or an exporter."""

    name: str
    factory: T_co
    #: The `INTERFACE_VERSION` that it was written for, as a literal.
    interface_version: int
    #: Raises, with the reason, if the plugin cannot work here. It starts nothing.
    check: Callable[[], object] | None = None
    #: Like `check`, but only for the list of plugins, so it may take time and start a device.
    trial: Callable[[], object] | None = None


class Hooks:
    """The hook specifications. A plugin module implements any of them under `hookimpl`."""

    @hookspec
    def hedgerow_backends(self) -> Iterable[Plugin[Callable[[Execution], TreeBackend]]]:
        """Supply tree back ends, for ``backend=``."""
        raise NotImplementedError

    @hookspec
    def hedgerow_split_evaluators(self) -> Iterable[Plugin[Callable[[], SplitEvaluator]]]:
        """Supply split evaluators, for ``split_evaluator=``."""
        raise NotImplementedError

    @hookspec
    def hedgerow_communicators(self) -> Iterable[Plugin[Callable[[float | None], Collective]]]:
        """Supply collectives, for ``communicator=``. The factory takes the timeout in seconds."""
        raise NotImplementedError

    @hookspec
    def hedgerow_launchers(self) -> Iterable[Plugin[Callable[[Any], Launcher | None]]]:
        """Supply launchers. The factory sees each `X`, and cheaply returns None to decline it."""
        raise NotImplementedError

    @hookspec
    def hedgerow_sources(self) -> Iterable[Plugin[Callable[[Any, SourceRequest], Source | None]]]:
        """Supply sources. The factory sees what a user scans, and returns None to decline it."""
        raise NotImplementedError

    @hookspec
    def hedgerow_objectives(self) -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
        """Supply objectives, for ``objective=``. The factory takes the estimator's parameters."""
        raise NotImplementedError

    @hookspec
    def hedgerow_metrics(self) -> Iterable[Plugin[Callable[[Mapping[str, Any]], Metric]]]:
        """Supply metrics, for ``eval_metric=``. The factory takes the estimator's parameters."""
        raise NotImplementedError

    @hookspec
    def hedgerow_exporters(self) -> Iterable[Plugin[Callable[[PortableModel], bytes]]]:
        """Supply exporters, for ``format=``. The factory returns bytes or raises `ExportError`."""
        raise NotImplementedError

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
from .splits import SplitEvaluator

#: Raised when a plugin that was written for the previous version would no longer work.
INTERFACE_VERSION: Final = 1

hookspec = pluggy.HookspecMarker("hedgerow")
hookimpl = pluggy.HookimplMarker("hedgerow")

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Execution:
    """Where and how a job runs. Nothing here changes the model."""

    n_threads: int = 1
    #: The rank's position among the ranks on its machine, by which it may pick a device.
    local_rank: int = 0


@dataclass(frozen=True)
class Plugin(Generic[T_co]):
    """One named thing that a package supplies."""

    name: str
    factory: T_co
    #: The `INTERFACE_VERSION` that it was written for, as a literal.
    interface_version: int
    #: Raises, with the reason, if the plugin cannot work here. It starts nothing.
    check: Callable[[], object] | None = None


class Hooks:
    """A plugin module implements any of these under `hookimpl`."""

    @hookspec
    def hedgerow_backends(self) -> Iterable[Plugin[Callable[[Execution], TreeBackend]]]:
        """Values of ``backend=``."""
        raise NotImplementedError

    @hookspec
    def hedgerow_split_evaluators(self) -> Iterable[Plugin[Callable[[], SplitEvaluator]]]:
        """Values of ``split_evaluator=``."""
        raise NotImplementedError

    @hookspec
    def hedgerow_communicators(self) -> Iterable[Plugin[Callable[[float | None], Collective]]]:
        """Values of ``communicator=``. The factory takes the timeout in seconds."""
        raise NotImplementedError

    @hookspec
    def hedgerow_launchers(self) -> Iterable[Plugin[Callable[[Any], Launcher | None]]]:
        """The factory sees each `X`, and cheaply returns None unless it claims it."""
        raise NotImplementedError

    @hookspec
    def hedgerow_objectives(self) -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
        """Values of ``objective=``. The factory takes the estimator's parameters."""
        raise NotImplementedError

    @hookspec
    def hedgerow_metrics(self) -> Iterable[Plugin[Callable[[Mapping[str, Any]], Metric]]]:
        """Values of ``eval_metric=``. The factory takes the estimator's parameters."""
        raise NotImplementedError

    @hookspec
    def hedgerow_exporters(self) -> Iterable[Plugin[Callable[[PortableModel], bytes]]]:
        """Values of ``format=``. The factory gives a file's content, or raises `ExportError`."""
        raise NotImplementedError

"""Finding plugins through entry points, and saying why one cannot be used."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Final, Literal, TypeAlias, get_args

import pluggy

from ._words import nearest
from .interfaces import (
    INTERFACE_VERSION,
    ForScheduler,
    HedgerowError,
    Launcher,
    Plugin,
    PluginError,
    Selection,
    Source,
    SourceRequest,
)
from .interfaces.hooks import Hooks

PluginKind: TypeAlias = Literal[
    "backend",
    "split_evaluator",
    "communicator",
    "launcher",
    "source",
    "objective",
    "metric",
    "exporter",
]

#: For each of our plugins: its distribution, and what to give pip in a checkout. No index has them.
_OUR_DISTRIBUTIONS: Final = {
    ("backend", "cpu"): ("hedgerow-cpu", "."),
    ("backend", "gpu"): ("hedgerow-gpu", "'.[gpu]'"),
    ("communicator", "mpi"): ("hedgerow-mpi", "'.[mpi]'"),
    ("launcher", "dask"): ("hedgerow-dask", "'.[dask]'"),
    ("launcher", "spark"): ("hedgerow-spark", "'.[spark]'"),
}


@dataclass(frozen=True)
class PluginReport:
    """The status of one installed plugin. `problem` is None if it can be used."""

    kind: str
    name: str
    distribution: str
    problem: str | None


class _Reports(list[PluginReport]):
    def __repr__(self) -> str:
        rows = [("kind", "name", "distribution", "status")]
        rows += [(r.kind, r.name, r.distribution, r.problem or "ok") for r in self]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclass(frozen=True)
class _Installed:
    plugins: dict[PluginKind, list[tuple[str, Plugin[Any]]]]
    unloadable: list[PluginReport]


def plugins() -> list[PluginReport]:
    """Return the installed plugins, each with the reason why it cannot be used, if there is one."""
    installed = _installed()
    reports = _Reports(installed.unloadable)
    for kind, found in installed.plugins.items():
        for distribution, plugin in found:
            problem = _problem(plugin) or _failure_of(plugin.trial)
            reports.append(PluginReport(kind, plugin.name, distribution, problem))
    return reports


def names(kind: PluginKind) -> list[str]:
    return [plugin.name for _, plugin in _installed().plugins[kind]]


def create(kind: PluginKind, name: str, *arguments: Any) -> Any:
    """Call the factory of the plugin with this name."""
    found = [entry for entry in _installed().plugins[kind] if entry[1].name == name]
    if not found:
        raise PluginError(_missing(kind, name))
    if len(found) > 1:
        owners = " and ".join(distribution for distribution, _ in found)
        raise PluginError(f"{owners} both supply the {kind} {name!r}. Uninstall one of them.")
    plugin = found[0][1]
    if problem := _problem(plugin):
        raise PluginError(f"The {kind} {name!r} cannot be used: {problem}")
    return plugin.factory(*arguments)


def launcher_for(X: Any) -> Launcher | None:
    """Return the launcher that claims `X`, if it is a distributed collection."""
    for _, plugin in _installed().plugins["launcher"]:
        if plugin.interface_version == INTERFACE_VERSION and (launcher := plugin.factory(X)):
            claimed: Launcher = launcher
            return claimed
    if hasattr(type(X), "__dask_graph__") or isinstance(X, ForScheduler):
        raise PluginError(_missing("launcher", "dask"))
    if Selection.suits(X):
        raise PluginError(_missing("launcher", "spark"))
    return None


def source_for(given: Any, request: SourceRequest) -> Source | None:
    """Return the source of the first plugin that claims what `scan` or `predict_batches` got."""
    if isinstance(given, Source):
        return given
    for _, plugin in _installed().plugins["source"]:
        if _problem(plugin) is None and (source := plugin.factory(given, request)) is not None:
            claimed: Source = source
            return claimed
    return None


@cache
def _installed() -> _Installed:
    installed = _Installed({kind: [] for kind in get_args(PluginKind)}, [])
    for point in sorted(entry_points(group="hedgerow"), key=lambda point: point.name):
        distribution = point.dist.name if point.dist else point.module
        # One manager per entry point, so that a failure names its distribution and spares the
        # rest.
        manager = pluggy.PluginManager("hedgerow")
        manager.add_hookspecs(Hooks)
        try:
            manager.register(point.load())
            manager.check_pending()
            for kind, found in installed.plugins.items():
                for supplied in getattr(manager.hook, f"hedgerow_{kind}s")():
                    found += [(distribution, plugin) for plugin in supplied]
        except Exception as error:
            installed.unloadable.append(
                PluginReport("entry point", point.name, distribution, _describe(error))
            )
    return installed


def _problem(plugin: Plugin[Any]) -> str | None:
    if plugin.interface_version != INTERFACE_VERSION:
        return (
            f"it was written for interface version {plugin.interface_version}, and this Hedgerow "
            f"has version {INTERFACE_VERSION}. Upgrade the older of the two."
        )
    return _failure_of(plugin.check)


def _failure_of(check: Callable[[], object] | None) -> str | None:
    try:
        if check is not None:
            check()
    except Exception as error:
        return _describe(error)
    return None


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, HedgerowError) else f"{type(error).__name__}: {error}"


def _missing(kind: PluginKind, name: str) -> str:
    others = names(kind)
    message = f"No {kind.replace('_', ' ')} named {name!r} is installed."
    if ours := _OUR_DISTRIBUTIONS.get((kind, name)):
        message += " It comes with {}: in Hedgerow's checkout, run `pip install {}`.".format(*ours)
    elif near := nearest(name, others):
        message += f" Did you mean {near[0]!r}?"
    if others:
        message += f" Installed: {', '.join(others)}."
    for report in _installed().unloadable:
        message += f" The plugin {report.distribution} failed to load: {report.problem}"
    return message

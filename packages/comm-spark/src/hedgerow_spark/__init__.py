"""Training and predicting on Spark frames. `Estimator` is a stage of a `pyspark.ml` pipeline.

Every program that uses Hedgerow loads this module, so it imports pyspark only when that is needed.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from hedgerow.interfaces import Launcher, Plugin, Selection, hookimpl


def _claim(X: Any) -> Launcher | None:
    return import_module(".launcher", __name__).SparkLauncher() if Selection.suits(X) else None


@hookimpl
def hedgerow_launchers() -> Iterable[Plugin[Callable[[Any], Launcher | None]]]:
    return [Plugin("spark", _claim, interface_version=2, check=lambda: import_module("pyspark"))]


def __getattr__(name: str) -> Any:
    if name == "Estimator":
        return import_module(".stages", __name__).Estimator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Tools for testing Hedgerow, its plugins, and programs that train on several ranks.

The conformance suites are imported on first use, since they need pytest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow._distributed.thread_ranks import run_ranks

if TYPE_CHECKING:
    from .conformance import BackendSuite, CollectiveSuite, EvaluatorSuite

__all__ = ["BackendSuite", "CollectiveSuite", "EvaluatorSuite", "run_ranks"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".conformance", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Tools for testing Hedgerow, its plugins, and programs that train on several ranks.

They are imported on first use, since the conformance suites need pytest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .conformance import BackendSuite, CollectiveSuite, EvaluatorSuite
    from .ranks import run_ranks

__all__ = ["BackendSuite", "CollectiveSuite", "EvaluatorSuite", "run_ranks"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(".ranks" if name == "run_ranks" else ".conformance", __name__), name
    )


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

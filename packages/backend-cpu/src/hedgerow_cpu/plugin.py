"""The entry point. numba is imported only when the back end is asked for."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module

from hedgerow.interfaces import Execution, Plugin, SplitEvaluator, TreeBackend, hookimpl

from .interrupts import uninterrupted


def _backend(execution: Execution) -> TreeBackend:
    from .backend import CpuBackend

    return CpuBackend(execution.n_threads)


def _evaluator() -> SplitEvaluator:
    from .evaluator import CpuEvaluator

    return CpuEvaluator()


@cache
def _check() -> None:
    with uninterrupted():
        import_module(".backend", __package__)


@hookimpl
def hedgerow_backends() -> Iterable[Plugin[Callable[[Execution], TreeBackend]]]:
    return [Plugin("cpu", _backend, interface_version=2, check=_check)]


@hookimpl
def hedgerow_split_evaluators() -> Iterable[Plugin[Callable[[], SplitEvaluator]]]:
    return [Plugin("cpu", _evaluator, interface_version=2, check=_check)]

"""The entry point. Nothing imports CuPy until the back end is asked for or checked."""

from collections.abc import Callable, Iterable

from hedgerow.interfaces import Execution, Plugin, SplitEvaluator, TreeBackend, hookimpl

from .driver import usable_cupy


def _backend(execution: Execution) -> TreeBackend:
    from .backend import GpuBackend

    return GpuBackend(execution)


def _evaluator() -> SplitEvaluator:
    from .evaluator import GpuEvaluator

    return GpuEvaluator()


def _trial() -> None:
    from .device import open_device

    open_device()


@hookimpl
def hedgerow_backends() -> Iterable[Plugin[Callable[[Execution], TreeBackend]]]:
    return [Plugin("gpu", _backend, interface_version=2, check=usable_cupy, trial=_trial)]


@hookimpl
def hedgerow_split_evaluators() -> Iterable[Plugin[Callable[[], SplitEvaluator]]]:
    return [Plugin("gpu", _evaluator, interface_version=2, check=usable_cupy, trial=_trial)]

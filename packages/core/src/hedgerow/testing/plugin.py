"""Registers the reference back end and evaluator."""

from collections.abc import Callable, Iterable

from hedgerow.interfaces import Execution, Plugin, SplitEvaluator, TreeBackend, hookimpl

from .reference_backend import ReferenceBackend
from .reference_splits import ReferenceEvaluator


@hookimpl
def hedgerow_backends() -> Iterable[Plugin[Callable[[Execution], TreeBackend]]]:
    return [Plugin("reference", lambda execution: ReferenceBackend(), interface_version=2)]


@hookimpl
def hedgerow_split_evaluators() -> Iterable[Plugin[Callable[[], SplitEvaluator]]]:
    return [Plugin("reference", ReferenceEvaluator, interface_version=2)]

"""Scoring a fitted model on the workers of a cluster, where the rows are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from hedgerow._data import Schema
from hedgerow._params.checking import checked
from hedgerow._params.execution import take_device
from hedgerow._progress import Progress
from hedgerow.interfaces import (
    Assignment,
    Collective,
    FitObservers,
    Launcher,
    ModelColumns,
    Outcome,
    TreeBackend,
)

T = TypeVar("T")


def columns_read_by(schema: Schema) -> ModelColumns:
    """Return what a launcher must know of a model's input columns."""
    zoned = frozenset(str(own.name) for own in schema.columns if own.kind == "utc_datetime")
    return ModelColumns(len(schema), schema.names, zoned)


def measure_on_cluster(
    launcher: Launcher,
    measure: Callable[[Collective, int, Mapping[str, Any]], T],
    raw: Mapping[str, Any],
    arguments: Mapping[str, Any],
    model_columns: ModelColumns,
) -> T:
    """Call `measure` on every worker, with its threads and its rows. All must find the same."""
    assignment = _Measurement(
        measure,
        backend=checked("backend", raw["backend"]),
        timeout=checked("timeout", raw["timeout"]),
        workers=checked("workers", raw["workers"]),
        model_columns=model_columns,
    )
    found: T = launcher.fit(assignment, arguments, FitObservers((), (), None)).results[0]
    return found


@dataclass
class _Measurement(Assignment):
    measure: Callable[[Collective, int, Mapping[str, Any]], Any]
    backend: str
    timeout: float | None
    workers: Sequence[str | int] | None
    model_columns: ModelColumns | None

    by, keeps_size, min_workers = "row", False, 1

    def run(
        self,
        ranks: Collective,
        n_threads: int,
        arguments: Mapping[str, Any],
        observers: FitObservers,
    ) -> Outcome:
        with ranks.aborting():
            return Outcome(self.measure(ranks, n_threads, arguments))

    def take_device(self, local_rank: int) -> TreeBackend:
        return take_device(self.backend, local_rank)

    def stop_after(self, progress: Progress) -> None:
        """Do nothing, since a measurement has no rounds."""

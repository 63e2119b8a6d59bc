"""One rank's part in a fit, before it has seen the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow import _registry
from hedgerow._data import Schema, Targets
from hedgerow._data.limits import MAX_LEAVES, check_outputs
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._model.checkpoints import open_journal
from hedgerow._objectives import callable_name
from hedgerow._params.checking import checked_together, storable
from hedgerow._params.defaults import AUTO
from hedgerow._params.execution import open_backend
from hedgerow._words import warn_user
from hedgerow.interfaces import (
    VALUE,
    Collective,
    Journal,
    ParameterError,
    SplitEvaluator,
    Task,
    TreeBackend,
    Trees,
)

from .layout import Layout


class EstimatorType(NamedTuple):
    """Which estimator is being fitted."""

    name: str
    classifies: bool
    is_forest: bool = False
    task: Task | None = None  #: if the labels have no say in it


@dataclass(frozen=True)
class Job:
    estimator: EstimatorType
    parameters: dict[str, Any]  #: checked
    stored: dict[str, Any]  #: those for the model file
    ranks: Collective
    backend: TreeBackend
    evaluator: SplitEvaluator
    journal: Journal | None
    warn: Callable[[str], None]  #: reaches the user, wherever this rank runs
    most_rounds: int | None = None  #: where a callback stopped an earlier attempt at this fit

    def rehearsal(self, n_rounds: int) -> "Job":
        """For a fit of which the user sees nothing."""
        parameters = self.parameters | {"callbacks": None}
        quiet = replace(self, parameters=parameters, journal=None, warn=lambda _: None)
        return replace(quiet, most_rounds=n_rounds)

    def check_ranks_agree(self, arguments: Mapping[str, Any]) -> None:
        """On the parameters, and on these facts about the arguments of `fit`."""
        ranks, parameters = self.ranks, self.parameters
        watched = self.journal is not None
        own = {
            name: parameters.get(name) for name in ("n_estimators", "data_split", "gather_trees")
        }
        own |= {**self.stored, **arguments, "whether there is a checkpoint": watched}
        first = ranks.allgather_objects(own)[0]
        with ranks.together():
            for name in sorted(own | first):
                if own.get(name) != first.get(name):
                    raise ParameterError(
                        f"The ranks disagree on {name}: rank 0 has {first.get(name)!r}, "
                        f"and rank {ranks.rank} has {own.get(name)!r}."
                    )

    def check_size(self, layout: Layout, own_rows: int, n_outputs: int) -> None:
        """Refuse a fit that is past a limit, before its labels are encoded."""
        n_rows = sum(layout.row_ranks.allgather_objects(own_rows))
        depth, leaves = self.parameters["max_depth"] or n_rows, self.parameters["max_leaves"]
        # An automatic depth keeps a tree small, but an automatic number of leaves may be no limit.
        leaves = n_rows if leaves in (None, AUTO) else leaves
        with self.ranks.together():
            check_outputs(own_rows, n_outputs, self.ranks.memory_limit)
            if depth != AUTO and min(n_rows, leaves, 2 ** min(depth, 32)) > MAX_LEAVES:
                raise ParameterError(
                    f"On {n_rows:,} rows a tree could pass the limit of {MAX_LEAVES:,} leaves. "
                    "Set max_leaves or max_depth."
                )

    def blank_model(self, schema: Schema, targets: Targets, link: str, width: int) -> FittedModel:
        """A model with `width` outputs and no trees."""
        return FittedModel(
            estimator=self.estimator.name,
            aggregation="mean" if self.estimator.is_forest else "sum",
            parameters=self.stored,
            schema=schema,
            targets=targets,
            link=link,
            scaling=TargetScaling.identity(width),
            base_margin=np.zeros(width, VALUE),
            trees=Trees.none(width),
            best_iteration=None,
            curves={},
        )


def open_job(
    estimator: EstimatorType,
    raw_parameters: Mapping[str, Any],
    ranks: Collective,
    warn: Callable[[str], None] = warn_user,
) -> Job:
    with ranks.together():
        parameters = checked_together(raw_parameters, estimator.is_forest)
        backend = open_backend(parameters["backend"], parameters["n_jobs"], ranks)
        choice, stored = parameters["split_evaluator"], storable(parameters)
        named = isinstance(choice, str)
        evaluator = _registry.create("split_evaluator", choice) if named else choice
        if evaluator is None:
            evaluator = backend.split_evaluator()
        elif evaluator.changes_model:
            stored["split_evaluator"] = choice if named else callable_name(choice)
    journal = open_journal(parameters["checkpoint"], ranks.rank)
    return Job(estimator, parameters, stored, ranks, backend, evaluator, journal, warn)

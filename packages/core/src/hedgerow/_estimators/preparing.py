"""What the ranks of any fit agree on before it starts: parameters, columns and targets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow import _registry
from hedgerow._data import (
    Schema,
    Table,
    Targets,
    agree_schema,
    agree_targets,
    labels_to_agree_on,
    table_on,
)
from hedgerow._data.limits import MAX_LEAVES, check_outputs
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._objectives import callable_name, quantile_levels
from hedgerow._training.checkpoints import FileJournal, model_digest
from hedgerow._training.datasets import Dataset
from hedgerow._training.layout import Layout
from hedgerow.interfaces import (
    VALUE,
    Collective,
    DataError,
    Journal,
    ParameterError,
    SingleRank,
    SplitEvaluator,
    TreeBackend,
    Trees,
)

from .continuing import earlier_model, with_earlier_categoricals
from .defaults import AUTO
from .execution import open_backend
from .inputs import evaluation_sets
from .parameters import checked_together, storable


class Kind(NamedTuple):
    """Which estimator is being fitted."""

    name: str
    classifies: bool
    is_forest: bool = False


@dataclass(frozen=True)
class Prepared:
    kind: Kind
    parameters: dict[str, Any]  #: checked
    stored: dict[str, Any]  #: for the model file
    layout: Layout
    evaluator: SplitEvaluator
    table: Table  #: this rank's X, whose categories need not be found again
    schema: Schema
    targets: Targets
    eval_sets: list[tuple[Any, ...]]
    earlier: FittedModel | None

    def blank_model(self, link: str, n_outputs: int, leaf_width: int) -> FittedModel:
        return FittedModel(
            estimator=self.kind.name,
            parameters=self.stored,
            schema=self.schema,
            targets=self.targets,
            link=link,
            scaling=TargetScaling.identity(n_outputs),
            base_margin=np.zeros(n_outputs, VALUE),
            trees=Trees.none(leaf_width),
            best_iteration=None,
            curves={},
        )

    def check_labelled(self, train: Dataset) -> None:
        totals, targets = train.rows.total_weights, self.targets
        with self.layout.ranks.together():
            if not totals.all():
                at = int(totals.argmin()) * targets.n_columns // len(totals)
                target = targets.names[at] if targets.names else at
                raise DataError(f"The target {target!r} has no label whose weight is above zero.")


def prepare(
    kind: Kind,
    raw_parameters: Mapping[str, Any],
    ranks: Collective,
    X: Any,
    y: Any,
    eval_set: Any = None,
    init_model: Any = None,
) -> Prepared:
    with ranks.together():
        parameters = checked_together(raw_parameters, kind.is_forest)
        backend = open_backend(parameters["backend"], parameters["n_jobs"], ranks)
        evaluator, stored = _choose_evaluator(parameters, backend)
        table, eval_sets = table_on(backend, X), evaluation_sets(eval_set)
        labels = labels_to_agree_on(backend, y, kind.classifies)
        if parameters.get("early_stopping_rounds") and not eval_sets:
            raise ParameterError("early_stopping_rounds needs an eval_set to watch.")
        earlier, categorical = earlier_model(init_model), parameters["categorical_features"]
        if earlier is not None:
            categorical = with_earlier_categoricals(earlier, table, categorical)
    _check_ranks_agree(ranks, stored, parameters, len(eval_sets), earlier)

    by = "column" if parameters["data_split"] == "column" else "row"
    row_ranks, column_ranks = (ranks, SingleRank()) if by == "row" else (SingleRank(), ranks)
    schema, columns = agree_schema(table, categorical, ranks, by)
    with column_ranks.together():
        targets = earlier.targets if earlier else agree_targets(labels, kind.classifies, row_ranks)
    targets = column_ranks.allgather_objects(targets)[0]
    layout = Layout(backend, row_ranks, column_ranks, columns)
    _check_size(layout, parameters, table.n_rows, targets)
    return Prepared(
        kind, parameters, stored, layout, evaluator, table, schema, targets, eval_sets, earlier
    )


def _check_size(
    layout: Layout, parameters: Mapping[str, Any], own_rows: int, targets: Targets
) -> None:
    n_rows = sum(layout.row_ranks.allgather_objects(own_rows))
    with layout.ranks.together():
        n_outputs = targets.n_outputs * len(quantile_levels(parameters))
        check_outputs(own_rows, n_outputs, layout.ranks.memory_limit)
        depth, leaves = parameters["max_depth"] or n_rows, parameters["max_leaves"]
        # An automatic depth keeps a tree small, but an automatic number of leaves may be no limit.
        leaves = n_rows if leaves in (None, AUTO) else leaves
        if depth != AUTO and min(n_rows, leaves, 2 ** min(depth, 32)) > MAX_LEAVES:
            raise ParameterError(
                f"On {n_rows:,} rows a tree could pass the limit of {MAX_LEAVES:,} leaves. "
                "Set max_leaves or max_depth."
            )


def _choose_evaluator(
    parameters: Mapping[str, Any], backend: TreeBackend
) -> tuple[SplitEvaluator, dict[str, Any]]:
    """The evaluator, and the parameters to store, which name it if it changes the model."""
    choice, stored = parameters["split_evaluator"], storable(parameters)
    if choice is None:
        return backend.split_evaluator(), stored
    named = isinstance(choice, str)
    evaluator = _registry.create("split_evaluator", choice) if named else choice
    if evaluator.changes_model:
        stored["split_evaluator"] = choice if named else callable_name(choice)
    return evaluator, stored


def _check_ranks_agree(
    ranks: Collective,
    stored: Mapping[str, Any],
    parameters: Mapping[str, Any],
    n_eval_sets: int,
    earlier: FittedModel | None,
) -> None:
    own = {
        **stored,
        "n_estimators": parameters["n_estimators"],
        "data_split": parameters["data_split"],
        "gather_trees": parameters.get("gather_trees"),
        "whether there is a checkpoint": parameters["checkpoint"] is not None,
        "the length of eval_set": n_eval_sets,
        "init_model": model_digest(earlier) if earlier and ranks.size > 1 else None,
    }
    first = ranks.allgather_objects(own)[0]
    with ranks.together():
        for name in sorted(own | first):
            if own.get(name) != first.get(name):
                raise ParameterError(
                    f"The ranks disagree on {name}: rank 0 has {first.get(name)!r}, "
                    f"and rank {ranks.rank} has {own.get(name)!r}."
                )


def open_journal(
    checkpoint: str | os.PathLike[str] | Journal | None, ranks: Collective
) -> Journal | None:
    if checkpoint is None or isinstance(checkpoint, Journal):
        return checkpoint
    return FileJournal(checkpoint, ranks.rank)

"""Calling `train` on each rank of a fit: in this process, or on the workers of a cluster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hedgerow import _registry
from hedgerow._dataset.dataset import Dataset, parameters_for
from hedgerow._dataset.given import GivenData, GivenLabels, with_named_columns
from hedgerow._dataset.launched import ready_to_fit
from hedgerow._distributed.measuring import columns_read_by
from hedgerow._model import FittedModel
from hedgerow._model.checkpoints import open_journal
from hedgerow._params.config import TREE_PARALLEL, EstimatorType, TreeConfig
from hedgerow._params.execution import open_backend, open_collective, take_device
from hedgerow._params.resolving import config_of
from hedgerow._progress import Progress, progress_bar
from hedgerow._train.boosting.continuing import earlier_model
from hedgerow._train.fit import Trained
from hedgerow._train.forest.gathering import all_trees
from hedgerow._train.forest.shards import ForestShard, RankShards, WorkerShards
from hedgerow._train.training import train
from hedgerow._words import warn_user
from hedgerow.interfaces import (
    Assignment,
    Collective,
    DataError,
    FitObservers,
    ForScheduler,
    Launcher,
    Outcome,
    ParameterError,
    TreeBackend,
    Trees,
)

from .sharded import ForestSummary, ShardedModel


def launch(
    kind: EstimatorType,
    parameters: dict[str, Any],
    data: GivenData,
    eval_set: Any = None,
    init_model: Any = None,
) -> Trained:
    """Fit on the cluster that holds the data, or else as one rank of the communicator."""
    parameters = parameters_for(data.X, parameters)
    if launcher := _registry.launcher_for(data.X):
        config = config_of(kind, parameters)
        if parameters["communicator"] is not None:
            raise ParameterError("Data on a cluster brings its own communicator: leave that unset.")
        return _train_on_cluster(launcher, config, [data, *evaluation_sets(eval_set)], init_model)

    ranks = open_collective(parameters["communicator"], parameters["timeout"])
    with ranks.aborting():
        with ranks.together():
            config = config_of(kind, parameters)
            eval_sets, earlier = evaluation_sets(eval_set), earlier_model(init_model)
        with progress_bar(config.verbose if ranks.rank == 0 else False) as displays:
            trained = train(
                data, config, ranks, eval_sets=eval_sets, init_model=earlier, displays=displays
            )
        if config.data_split not in TREE_PARALLEL or ranks.size == 1:
            return trained
        if config.gather_trees:
            model = replace(trained.model, trees=all_trees(ranks, trained.model.trees))
        else:
            summary, shard = _as_shard(trained, config, ranks)
            model = ShardedModel.of(summary, RankShards(shard, ranks))
        return trained._replace(model=model)


def evaluation_sets(eval_set: Any) -> list[GivenData]:
    """Read the argument `eval_set` of `fit`."""
    items = () if eval_set is None else eval_set
    if isinstance(items, list | tuple):
        items = [(item, None) if isinstance(item, Dataset) else item for item in items]
        if all(isinstance(item, list | tuple) and 2 <= len(item) <= 4 for item in items):
            return [
                item if isinstance(item, GivenData) else GivenData(item[0], GivenLabels(*item[1:]))
                for item in items
            ]
    raise ParameterError(
        "eval_set must be a list of Datasets, or of (X, y), (X, y, sample_weight) "
        "or (X, y, sample_weight, base_margin) tuples."
    )


def _train_on_cluster(
    launcher: Launcher, config: TreeConfig, sets: list[GivenData], init_model: Any
) -> Trained:
    """Check what can be checked before any data moves, and then fit on the launcher's workers."""
    config.check_checkpoint()
    if isinstance(sets[0].X, ForScheduler) and not config.gather_trees:
        raise ParameterError("gather_trees=False needs a client that stays connected after fit.")
    if not (launcher.keeps_parts or config.gather_trees):
        raise ParameterError("This cluster keeps nothing between jobs: leave gather_trees=True.")
    if any(isinstance(own.X, Dataset) for own in sets):
        raise DataError("A Dataset stays in its process. On a cluster, pass (X, y).")
    data, *eval_sets = (with_named_columns(X, labels) for X, labels in sets)
    earlier = earlier_model(init_model)  # The workers may not see the client's files.
    arguments = {
        "X": data.X,
        **data.labels._asdict(),
        "eval_set": [(X, *labels) for X, labels in eval_sets],
        "init_model": earlier,
    }
    journal = open_journal(config.checkpoint, rank=0)
    with progress_bar(config.verbose) as displays:
        observers = FitObservers(config.callbacks or (), displays, journal)
        outcomes = launcher.fit(_TrainingAssignment(config, earlier), arguments, observers)

    results, warnings = zip(*outcomes.results, strict=True)
    for warning in warnings[0]:
        warn_user(warning)
    model = results[0]
    if outcomes.parts is not None:
        model = ShardedModel.of(model, WorkerShards(outcomes.parts, len(results)))
    elif config.data_split in TREE_PARALLEL:
        model = replace(model, trees=Trees.concatenate([own.trees for own in results]))
    return Trained(model, out_of_bag=outcomes.rows)


class _TrainingAssignment(Assignment):
    """What each worker runs. Each tree goes back to the client once, or not at all."""

    def __init__(self, config: TreeConfig, init_model: FittedModel | None) -> None:
        self.by = "column" if config.data_split == "column" else "row"
        self.keeps_size, self.timeout = config.data_split == "local", config.timeout
        self.min_workers, self.workers = config.min_workers, config.workers
        self.model_columns = None if init_model is None else columns_read_by(init_model.schema)
        # These two stay with the client, and the launcher gives each rank a stand-in.
        self._config = config.with_values({"callbacks": None, "checkpoint": None})

    def run(
        self,
        ranks: Collective,
        n_threads: int,
        arguments: Mapping[str, Any],
        observers: FitObservers,
    ) -> Outcome:
        grows_alone, is_first = self._config.data_split in TREE_PARALLEL, ranks.rank == 0
        config = replace(
            self._config,
            n_jobs=self._config.n_jobs or n_threads,
            callbacks=observers.callbacks,
            checkpoint=None if grows_alone else observers.journal,
        )
        labels = GivenLabels(*(arguments[name] for name in GivenLabels._fields))
        sets = [GivenData(X, GivenLabels(*own)) for X, *own in arguments.get("eval_set", ())]
        # Either of these has other cuts than a scan finds.
        needs_values = config.tree_method == "approx" or arguments["init_model"] is not None
        # Nobody reads a worker's warnings, so they go back with its result.
        warnings: list[str] = []
        with ranks.aborting():
            data, *sets = ready_to_fit(
                [GivenData(arguments["X"], labels), *sets], ranks, needs_values
            )
            trained = train(
                data,
                config,
                ranks,
                eval_sets=sets,
                init_model=arguments["init_model"],
                displays=observers.displays,
                warn=warnings.append,
            )
            rows = trained.out_of_bag if is_first or config.data_split != "column" else None
            if config.gather_trees:
                model = trained.model if is_first or grows_alone else None
                return Outcome((model, warnings), None, rows)
            summary, shard = _as_shard(trained, config, ranks)
            return Outcome((summary if is_first else None, warnings), shard, rows)

    def take_device(self, local_rank: int) -> TreeBackend:
        return take_device(self._config.backend, local_rank)

    def stop_after(self, progress: Progress) -> None:
        self._config = replace(self._config, most_rounds=progress.iteration + 1)


def _as_shard(
    trained: Trained, config: TreeConfig, ranks: Collective
) -> tuple[ForestSummary, ForestShard]:
    """Return what every rank knows of a forest that is not gathered, and this rank's trees."""
    backend = open_backend(config.backend, config.n_jobs, ranks)
    summary = ForestSummary.of(trained.model, config.n_estimators, ranks)
    return summary, ForestShard(trained.model, trained.tree_numbers, backend)

"""Running a forest's fit on its ranks, and where its trees end up."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hedgerow._dataset.launched import ready_to_fit
from hedgerow._distributed.job import EstimatorType, Job
from hedgerow._distributed.launching import run_on_cluster
from hedgerow._model import FittedModel
from hedgerow._params.checking import check_forest_checkpoint, checked_together
from hedgerow._params.config import TREE_PARALLEL
from hedgerow._params.execution import open_backend
from hedgerow._progress import Displays
from hedgerow._train.forest.gathering import all_trees
from hedgerow._train.forest.shards import ForestShard, RankShards, WorkerShards
from hedgerow._train.forest.starting import start_forest
from hedgerow._train.forest.training import GrownForest
from hedgerow.interfaces import ForScheduler, Launcher, Outcome, ParameterError, Trees

from .sharded import ForestSummary, ShardedModel


def fit_own_rank(
    job: Job, arguments: Mapping[str, Any], displays: Displays
) -> tuple[FittedModel, Any]:
    """The forest, and the out-of-bag predictions of this rank's rows."""
    grown, ranks = start_forest(job, **arguments).run(displays), job.ranks
    if job.parameters["data_split"] not in TREE_PARALLEL or ranks.size == 1:
        model = grown.model
    elif job.parameters["gather_trees"]:
        model = replace(grown.model, trees=all_trees(ranks, grown.model.trees))
    else:
        summary, shard = _as_shard(job, grown)
        model = ShardedModel.of(summary, RankShards(shard, ranks))
    return model, grown.out_of_bag


def fit_on_cluster(
    launcher: Launcher, kind: EstimatorType, raw: Mapping[str, Any], arguments: Mapping[str, Any]
) -> tuple[FittedModel, Any]:
    """The forest, and the lazy out-of-bag predictions."""
    parameters = checked_together(raw, is_forest=True)
    check_forest_checkpoint(parameters)
    if isinstance(arguments["X"], ForScheduler) and not parameters["gather_trees"]:
        raise ParameterError("gather_trees=False needs a client that stays connected after fit.")
    outcomes = run_on_cluster(launcher, _fit_launched_rank, kind, raw, arguments)
    first, *_ = results = outcomes.results
    if outcomes.parts is not None:
        return ShardedModel.of(first, WorkerShards(outcomes.parts, len(results))), outcomes.rows
    if parameters["data_split"] in TREE_PARALLEL:
        first = replace(first, trees=Trees.concatenate([own.trees for own in results]))
    return first, outcomes.rows


def _fit_launched_rank(job: Job, arguments: Mapping[str, Any], displays: Displays) -> Outcome:
    """Each tree goes to the caller once, or not at all."""
    grown = start_forest(job, **ready_to_fit(job, arguments)).run(displays)
    split, is_first = job.parameters["data_split"], job.ranks.rank == 0
    rows = grown.out_of_bag if is_first or split != "column" else None
    if job.parameters["gather_trees"]:
        return Outcome(grown.model if is_first or split in TREE_PARALLEL else None, None, rows)
    summary, shard = _as_shard(job, grown)
    return Outcome(summary if is_first else None, shard, rows)


def _as_shard(job: Job, grown: GrownForest) -> tuple[ForestSummary, ForestShard]:
    backend = open_backend(job.parameters["backend"], job.parameters["n_jobs"], job.ranks)
    summary = ForestSummary.of(grown.model, job.parameters["n_estimators"], job.ranks)
    return summary, ForestShard(grown.model, grown.numbers, backend)

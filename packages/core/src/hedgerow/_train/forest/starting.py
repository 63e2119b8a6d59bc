"""From a job and the arguments of `fit` to a forest that is ready for its first tree."""

from dataclasses import replace
from typing import Any

from hedgerow._dataset.dataset import dataset_for
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.loading import LabelLoader
from hedgerow._dataset.scaling import refuse_outliers
from hedgerow._dataset.weight_units import weight_unit
from hedgerow._distributed.job import Job
from hedgerow._objectives import Average
from hedgerow._params import matching
from hedgerow._params.checking import check_forest_checkpoint
from hedgerow._params.resolving import match_forest, resolve_forest
from hedgerow.interfaces import ParameterError

from .training import ForestTraining


def start_forest(job: Job, X: Any, **given: Any) -> ForestTraining:
    """Check and load one rank's data. The keywords are those of `GivenLabels`."""
    ranks, parameters = job.ranks, job.parameters
    job.check_ranks_agree({})
    dataset = dataset_for(job, X, GivenLabels(**given))
    dataset.warn_of_identifiers(job.warn)
    layout = dataset.layout(job.backend)
    targets = dataset.targets(layout, job.estimator.classifies)
    job.check_size(layout, dataset.n_rows, targets.n_outputs)
    with ranks.together():
        matched = match_forest(parameters, dataset.schema, targets)
        weights = matching.target_weights(parameters["target_weights"], targets)
        if ranks.size > 1:
            check_forest_checkpoint(parameters)
        if dataset.given.base_margin is not None:
            raise ParameterError("base_margin is for boosting: make the Dataset without one.")

    loader = LabelLoader(layout, targets, Average(targets.task), weights)
    data = dataset.for_fit(loader, "training set", parameters["unknown_category"])
    loader.check_every_target_has_weight(data)
    loader.check_some_can_be_held_out(data)
    with ranks.together():
        if parameters["oob_score"] and data.ties:
            raise ParameterError(
                "oob_score leaves out single rows, so it would flatter a model for new groups or "
                "later times. Leave it off, and score the forest on rows that you hold out."
            )
    unit = {"weight_unit": weight_unit(data)}
    if targets.task == "regression":
        refuse_outliers(data)
    with ranks.together():
        sizes = data.n_rows, targets.n_outputs
        config, resolved = resolve_forest(parameters | matched.arrays | unit, *sizes)
    start = job.blank_model(dataset.schema, targets, Average.name, targets.n_outputs)
    start = replace(start, parameters=job.stored | matched.stored, resolved=resolved)
    return ForestTraining(job, layout, data, config, start)

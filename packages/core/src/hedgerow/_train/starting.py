"""From a job and the arguments of `fit` to a boosting fit that is ready for its first round."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hedgerow._data import Targets, table_on
from hedgerow._dataset.class_weights import balancing, favour_positives, with_class_weights
from hedgerow._dataset.cuts import have_same_edges
from hedgerow._dataset.dataset import Dataset, dataset_for
from hedgerow._dataset.fingerprint import open_checkpoints
from hedgerow._dataset.given import GivenLabels, with_named_columns
from hedgerow._dataset.loading import LabelLoader
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scaling import less_offsets, refuse_outliers
from hedgerow._dataset.state import DatasetState
from hedgerow._dataset.weight_units import weight_unit
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel, Validation
from hedgerow._model.checkpoints import model_digest
from hedgerow._objectives.peer_variants import PEER_VARIANTS
from hedgerow._params import matching
from hedgerow._params.cautions import boosting_cautions
from hedgerow._params.losses import check_combination, choose_metrics, choose_objective
from hedgerow._params.resolving import match_boosting, resolve_boosting
from hedgerow._progress import Displays, phase
from hedgerow.interfaces import DataError, ParameterError, Trees

from .boosting.continuing import continued, earlier_model, with_earlier_categoricals
from .boosting.finishing import finished, with_log_factors
from .boosting.inputs import BoostingInputs
from .boosting.stopping import Watched, validation_split, watched_set
from .boosting.training import Training
from .tuning import Problem, choose_noise, choose_settings


def train(job: Job, arguments: Mapping[str, Any], displays: Displays) -> FittedModel:
    with job.ranks.together():
        earlier = earlier_model(arguments.get("init_model"))
    training = start_training(job, **{**arguments, "init_model": earlier}, displays=displays)
    with phase("Training"):
        model = training.run(displays)
    final = finished(training, model, earlier)
    if final is not model:
        training.record_finished(final)
    return final


def evaluation_sets(eval_set: Any, has_queries: bool = False) -> list[tuple[Any, ...]]:
    """Each as `X` and then `GivenLabels`. A `Dataset` has no `y` beside it."""
    lengths = range(2, 5 + has_queries)
    items = [] if eval_set is None else eval_set
    if isinstance(items, list | tuple):
        items = [(item, None) if isinstance(item, Dataset) else item for item in items]
        if all(isinstance(item, list | tuple) and len(item) in lengths for item in items):
            return [tuple(item) for item in items]
    raise ParameterError(
        "eval_set must be a list of Datasets, or of (X, y), (X, y, sample_weight) "
        "or (X, y, sample_weight, base_margin) tuples."
    )


def start_training(
    job: Job,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    eval_set: Any = None,
    base_margin: Any = None,
    qid: Any = None,
    groups: Any = None,
    timestamps: Any = None,
    init_model: Any = None,
    all_labels: Any = None,
    displays: Displays = (),
) -> Training:
    """`all_labels`, if given, says what the classes are, of which `y` may lack some."""
    ranks, parameters = job.ranks, job.parameters
    with ranks.together():
        eval_sets = evaluation_sets(eval_set, job.estimator.task == "ranking")
        earlier = earlier_model(init_model)
    labels = GivenLabels(y, sample_weight, base_margin, qid, groups, timestamps)
    if earlier is not None and not isinstance(X, Dataset):
        X, labels = with_named_columns(X, labels, ranks, parameters["data_split"])
        with ranks.together():
            X, chosen = table_on(job.backend, X), parameters["categorical_features"]
            known = {"categorical_features": with_earlier_categoricals(earlier, X, chosen)}
            job = replace(job, parameters=parameters | known)
    digest = model_digest(earlier) if earlier and ranks.size > 1 else None
    job.check_ranks_agree({"the length of eval_set": len(eval_sets), "init_model": digest})

    dataset = dataset_for(job, X, labels)
    dataset.warn_of_identifiers(job.warn)
    layout, kind = dataset.layout(job.backend), job.estimator
    targets = (
        earlier.targets
        if earlier
        else dataset.targets(layout, kind.classifies, all_labels, kind.task)
    )
    with ranks.together():
        objective, link, targets = choose_objective(parameters, targets)
        if earlier is not None:
            name = job.estimator.name
            earlier = continued(earlier, name, job.stored, dataset.schema, objective, link)
            earlier = replace(earlier, baseline=None)
            earlier = with_log_factors(earlier, 0.0) if objective.has_spread else earlier
            dataset = _with_columns_of(earlier, dataset, layout)
            layout = dataset.layout(job.backend)
        metrics = choose_metrics(parameters["eval_metric"], parameters, targets, objective)
        check_combination(parameters, objective, metrics, targets)
        matched = match_boosting(parameters, dataset.schema, targets, objective)
        weights = matching.target_weights(parameters["target_weights"], targets)
    n_outputs = targets.n_outputs * objective.outputs_per_target
    job.check_size(layout, dataset.n_rows, n_outputs)

    replaced = earlier.replaced_margin if earlier else 0.0
    loader = LabelLoader(layout, targets, objective, weights, replaced)
    data = [dataset.for_fit(loader, "training set", parameters["unknown_category"])]
    for at, (features, *own) in enumerate(eval_sets):
        alike = dataset_for(job, features, GivenLabels(*own), like=dataset)
        data.append(alike.for_fit(loader, f"eval_set[{at}]", parameters["unknown_category"]))
    loader.check_every_target_has_weight(data[0])
    loader.check_some_can_be_held_out(data[0])
    with ranks.together():
        _check_margins(data, earlier)

    with phase("Preparing the rows"):
        train, *evaluation = _binned(layout, data, parameters)
    if (by_class := matched.arrays["class_weight"]) is not None:
        one_hot = targets.task == "multiclass"
        by_class = balancing(train, one_hot) if isinstance(by_class, str) else by_class
        train = with_class_weights(train, by_class, one_hot)
        loader.check_every_target_has_weight(train)
    if weighs_metric := _default_metric_weighs_classes(parameters):
        if by_class is not None:
            evaluation = [with_class_weights(some, by_class, one_hot) for some in evaluation]
        evaluation = [favour_positives(some, parameters["scale_pos_weight"]) for some in evaluation]
    watched = None
    if parameters["early_stopping_rounds"]:
        watched = watched_set(job, layout, train, evaluation)
        if watched is None:
            train, held_out, scheme = validation_split(job, layout, train)
            loader.check_every_target_has_weight(train)
            watched = Watched(len(evaluation), scheme)
            evaluation.append(favour_positives(held_out, parameters["scale_pos_weight"]))

    # An objective's own split gradients need not grow with the weights.
    unit = 1.0 if objective.has_split_gradients else weight_unit(train)
    if objective.scales_targets and not objective.is_robust:
        refuse_outliers(less_offsets(train, objective.has_spread))
    given = parameters | matched.arrays | {"weight_unit": unit}
    start = replace(
        earlier or job.blank_model(dataset.schema, targets, link, n_outputs),
        parameters=job.stored | matched.stored,
        needs_offsets=train.offsets is not None,
        objective_outputs=1 if objective.leaf_quantiles else objective.outputs_per_target,
    )
    checkpoints = open_checkpoints(job, layout, start, [train, *evaluation])
    if checkpoints is not None and (saved := checkpoints.saved) is not None:
        # Pilots would choose otherwise for another n_estimators, and the saved rounds not suit.
        chosen, validation = saved.model.resolved or {}, saved.model.validation
    else:
        problem = Problem(job, layout, train, objective, targets.task, dataset.schema, earlier)
        chosen, validation = _chosen_by_pilots(problem, given, targets, displays)
    if noise := {name: value for name, value in chosen.items() if name.startswith("aft_")}:
        objective, _, _ = choose_objective(given | noise, targets)
        metrics = choose_metrics(parameters["eval_metric"], given | noise, targets, objective)
    members, resolved = resolve_boosting(given, chosen, dataset.schema, train.n_rows, n_outputs)
    for caution in boosting_cautions(parameters, objective, metrics):
        job.warn(caution)
    # Named in `params_`, the metric would lose its class weights in a fit that is made from those.
    default_metric = None if weighs_metric else [metrics[0].name]
    defaults = {"objective": objective.name, "eval_metric": default_metric}
    resolved |= {name: value for name, value in defaults.items() if parameters[name] is None}
    strategy = members[0].multi_strategy
    if earlier is None and strategy != "multi_output_tree":
        start = replace(start, trees=Trees.none(1))
    start = replace(
        start,
        parameters=start.parameters | {"multi_strategy": strategy},
        resolved=resolved,
        validation=validation,
    )
    inputs = BoostingInputs(job, layout, train, evaluation, objective, metrics, members, watched)
    return Training(inputs, start, checkpoints)


def _chosen_by_pilots(
    problem: Problem, given: dict[str, Any], targets: Targets, displays: Displays
) -> tuple[dict[str, Any], Validation | None]:
    """Return a value for each setting that was left open, and how well the best pilot did."""
    with phase("Choosing settings"):
        if noise := choose_noise(problem, given):
            problem = replace(problem, objective=choose_objective(given | noise, targets)[0])
        choice = choose_settings(problem, given | noise, displays)
    return noise | choice.settings, choice.validation


def _with_columns_of(earlier: FittedModel, dataset: DatasetState, layout: Layout) -> DatasetState:
    if dataset.source is None and earlier.schema != dataset.schema:
        raise DataError(
            "init_model has other columns or categories than this Dataset. Make the Dataset with "
            "like=the one that trained that model, or pass X and y."
        )
    if layout.column_ranks.size == 1:
        return replace(dataset, schema=earlier.schema, columns=range(len(earlier.schema)))
    if len(dataset.schema) != len(earlier.schema):
        raise DataError("Under data_split='column', X must have init_model's columns.")
    return replace(dataset, schema=earlier.schema)


def _default_metric_weighs_classes(parameters: Mapping[str, Any]) -> bool:
    """Return whether the evaluation sets get the class weights of the training rows.

    Class weights shift the probabilities on purpose. An unweighted loss counts that as an error,
    which shrinks as the trees overfit, so early stopping by it would come far too late. A metric
    that the user names keeps its usual meaning, as do those beside another library's objective.
    """
    objective = parameters["objective"]
    follows_peer = isinstance(objective, str) and objective in PEER_VARIANTS
    is_weighed = parameters["class_weight"] is not None or parameters["scale_pos_weight"] != 1
    return is_weighed and parameters["eval_metric"] is None and not follows_peer


def _check_margins(data: list[Rows], earlier: FittedModel | None) -> None:
    """Raise if trees that were grown on top of a base margin would be used without one."""
    train, *evaluation = data
    if earlier is not None and earlier.needs_offsets and train.offsets is None:
        raise DataError(
            "init_model was trained with a base_margin, but this fit has none. Pass one, or "
            "base_margin=0 if that is meant."
        )
    for at, some in enumerate(evaluation):
        if train.offsets is not None and some.offsets is None:
            raise DataError(
                f"The training set has a base_margin, but eval_set[{at}] has none. Pass it as "
                "(X, y, sample_weight, base_margin), with a margin of 0 if that is meant."
            )


def _binned(layout: Layout, data: list[Rows], parameters: Mapping[str, Any]) -> list[Rows]:
    """The training set and then the evaluation sets, on the same cuts."""
    max_bin = parameters["max_bin"]
    if parameters["tree_method"] == "approx":
        with layout.ranks.together():
            if any(some.table for some in data):
                raise ParameterError(
                    "tree_method='approx' cuts the values again for each tree, but a Dataset keeps "
                    "only bins. Pass X and y, or use tree_method='hist'."
                )
        return data
    first = data[0].binned(layout, max_bin)
    assert first.table is not None
    with layout.ranks.together():
        for at, some in enumerate(data[1:]):
            if some.table and not have_same_edges(some.table.cuts, first.table.cuts):
                raise DataError(
                    f"eval_set[{at}] is a Dataset with other cuts than the training set. Make it "
                    "with like=the training Dataset, or pass (X, y)."
                )
    return [first, *(some.binned(layout, max_bin, first.table.cuts) for some in data[1:])]

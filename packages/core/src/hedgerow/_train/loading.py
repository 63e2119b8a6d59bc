"""The first step of a fit: reading and checking the rows, for boosting or for a forest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._data.limits import MAX_LEAVES, check_outputs
from hedgerow._dataset.class_weights import (
    favour_positives,
    fixed_class_weights,
    with_class_weights,
)
from hedgerow._dataset.cuts import have_same_edges
from hedgerow._dataset.dataset import dataset_for
from hedgerow._dataset.given import GivenData
from hedgerow._dataset.loading import (
    LabelLoader,
    check_every_target_has_weight,
    check_some_can_be_held_out,
)
from hedgerow._dataset.state import DatasetState
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._model.checkpoints import model_digest
from hedgerow._objectives import callable_name
from hedgerow._params.checking import storable
from hedgerow._params.config import BoostingConfig, Config, ForestConfig, TreeConfig
from hedgerow._params.losses import (
    check_combination,
    choose_metrics,
    choose_objective,
    default_metric_weighs_classes,
)
from hedgerow._params.matching import target_weights
from hedgerow._params.resolving import for_features, matched, resolve_forest
from hedgerow._progress import phase
from hedgerow.interfaces import VALUE, DataError, Metric, ParameterError, Trees

from .boosting.continuing import continued, with_earlier_categoricals
from .deriving import with_derived_features, with_known_combinations, with_listed_combinations
from .fit import BoostingFit, Fit, Job, with_weight_unit
from .ordered_columns import with_ordered_columns
from .profiling import with_category_suspects


def load_for_boosting(
    job: Job,
    config: BoostingConfig,
    data: GivenData,
    eval_sets: Sequence[GivenData] = (),
    init_model: FittedModel | None = None,
    all_labels: Any = None,
) -> BoostingFit:
    """Return a fit whose rows are binned and have their class weights.

    `all_labels`, if given, says what the classes are, of which the training set may lack some.
    """
    fit, dataset = _load(job, config, data, eval_sets, init_model, all_labels)
    with job.ranks.together():
        _check_boosting_inputs(fit)
    if config.tree_method == "hist":
        with phase("Preparing the rows"):
            fit = _binned(fit)
    return _with_class_weights(_with_final_features(fit, dataset))


def load_for_forest(job: Job, config: ForestConfig, data: GivenData) -> Fit[ForestConfig]:
    """Return a fit with its settings resolved. Only rows that stay apart are not binned yet."""
    fit, dataset = _load(job, config, data)
    fit = with_weight_unit(fit)
    rows = fit.train
    with job.ranks.together():
        if job.ranks.size > 1:
            config.check_checkpoint()
        if rows.offsets is not None:
            raise ParameterError("base_margin is for boosting: make the Dataset without one.")
        if config.oob_score and rows.ties:
            raise ParameterError(
                "oob_score leaves out single rows, so it would flatter a model for new groups or "
                "later times. Leave it off, and score the forest on rows that you hold out."
            )
    if not fit.has_own_cuts:
        with phase("Preparing the rows"):
            fit = _binned(fit)
    fit = with_listed_combinations(_with_final_features(fit, dataset))
    with job.ranks.together():
        config, resolved = resolve_forest(
            fit.config, rows.n_rows, len(fit.start.schema.features), rows.labels.shape[1]
        )
    return replace(fit, config=config, start=replace(fit.start, resolved=resolved))


def _load(
    job: Job,
    config: Config,
    data: GivenData,
    eval_sets: Sequence[GivenData] = (),
    init_model: FittedModel | None = None,
    all_labels: Any = None,
) -> tuple[Fit[Config], DatasetState]:
    """Read the columns and the targets, match the config with them, and then read the labels."""
    ranks, kind, stored = job.ranks, config.estimator, _stored_parameters(job, config)
    if init_model is not None:
        data, config = with_earlier_categoricals(init_model, job, data, config)
    _check_ranks_agree(job, config, stored, len(eval_sets), init_model)
    dataset = dataset_for(data, config, job.backend, ranks)
    dataset = with_ordered_columns(dataset, job.backend, config, init_model)
    targets = init_model.targets if init_model else dataset.targets(job.backend, kind, all_labels)

    start, metrics = None, list[Metric]()
    with ranks.together():
        objective, link, targets = choose_objective(config, targets)
        if isinstance(config, BoostingConfig):
            if init_model is not None:
                start, dataset = continued(init_model, config, dataset, objective, link)
            metrics = choose_metrics(config.eval_metric, config.parameters, targets, objective)
            check_combination(config, objective, metrics, targets)
        config, spellings = matched(config, (start or dataset).schema, targets, objective)
        weights = target_weights(config.target_weights, targets)
    layout = dataset.layout(job.backend)
    loader = LabelLoader(layout, targets, objective, weights, start.replaced_margin if start else 0)
    _check_size(config, dataset, loader)

    train, evaluation = dataset.for_fit(loader, "training set", config.unknown_category), []
    for at, own in enumerate(eval_sets):
        alike = dataset_for(own, config, job.backend, ranks, like=dataset)
        alike.warn_of_positions(job.warn, kind.name)
        evaluation.append(alike.for_fit(loader, f"eval_set[{at}]", config.unknown_category))
    check_every_target_has_weight(train, targets)
    check_some_can_be_held_out(train)

    start = start or FittedModel(
        estimator=kind.name,
        parameters={},
        schema=dataset.schema,
        targets=targets,
        link=link,
        scaling=TargetScaling.identity(loader.n_outputs),
        base_margin=np.zeros(loader.n_outputs, VALUE),
        trees=Trees.none(loader.n_outputs),
        best_iteration=None,
        curves={},
        aggregation="mean" if kind.is_forest else "sum",
    )
    start = replace(
        start,
        parameters=stored | spellings,
        needs_offsets=train.offsets is not None,
        objective_outputs=1 if objective.leaf_quantiles else objective.outputs_per_target,
    )
    fit = Fit(job, config, layout, start, init_model, objective, metrics, train, evaluation)
    return fit, dataset


def _with_final_features(fit: Fit[Config], dataset: DatasetState) -> Fit[Config]:
    """Add the derived features, and fit the settings that depend on the features to them."""
    schema = fit.start.schema
    start = replace(fit.start, schema=replace(schema, derived=tuple(schema.readings)))
    fit = with_derived_features(
        replace(fit, start=start if schema.derived else fit.start), dataset.schema
    )
    fit = replace(fit, config=for_features(fit.config, fit.start.schema, dataset.schema.places))
    return with_category_suspects(with_known_combinations(fit, schema.combinations))


def _stored_parameters(job: Job, config: TreeConfig) -> dict[str, Any]:
    """Return the parameters for the model file, with a split evaluator that changes the model."""
    stored, choice = storable(config.parameters), config.split_evaluator
    if choice is not None and job.evaluator.changes_model:
        stored["split_evaluator"] = choice if isinstance(choice, str) else callable_name(choice)
    return stored


def _check_ranks_agree(
    job: Job,
    config: TreeConfig,
    stored: dict[str, Any],
    n_eval_sets: int,
    init_model: FittedModel | None,
) -> None:
    """Raise if the ranks were given different parameters, or different kinds of arguments."""
    if (ranks := job.ranks).size == 1:
        return
    own = stored | {
        "n_estimators": config.n_estimators,
        "data_split": config.data_split,
        "gather_trees": config.gather_trees,
        "whether there is a checkpoint": config.checkpoint is not None,
        "the length of eval_set": n_eval_sets,
        "init_model": init_model and model_digest(init_model),
    }
    first = ranks.allgather_objects(own)[0]
    with ranks.together():
        for name in sorted(own | first):
            if own.get(name) != first.get(name):
                raise ParameterError(
                    f"The ranks disagree on {name}: rank 0 has {first.get(name)!r}, "
                    f"and rank {ranks.rank} has {own.get(name)!r}."
                )


def _check_size(config: TreeConfig, dataset: DatasetState, loader: LabelLoader) -> None:
    """Refuse a fit that is past a limit, before its labels are encoded."""
    n_rows = sum(loader.layout.row_ranks.allgather_objects(dataset.n_rows))
    leaves = min(n_rows, config.max_leaves or n_rows, 2 ** min(config.max_depth or n_rows, 32))
    with dataset.ranks.together():
        check_outputs(dataset.n_rows, loader.n_outputs, dataset.ranks.memory_limit)
        # An automatic depth keeps a tree small.
        if leaves > MAX_LEAVES and "max_depth" not in config.automatic:
            raise ParameterError(
                f"On {n_rows:,} rows a tree could pass the limit of {MAX_LEAVES:,} leaves. "
                "Set max_leaves or max_depth."
            )


def _check_boosting_inputs(fit: BoostingFit) -> None:
    """Raise if the data lacks a base margin, the values for "approx", or rows for a threshold."""
    if fit.init_model is not None and isinstance(metric := fit.config.threshold, str):
        raise ParameterError(
            f"threshold={metric!r} is chosen on held-out rows, which init_model may have seen. "
            f"Set threshold to a number, such as that model's {fit.init_model.threshold:.4g}."
        )
    has_margin = fit.train.offsets is not None
    if fit.init_model is not None and fit.init_model.needs_offsets and not has_margin:
        raise DataError(
            "init_model was trained with a base_margin, but this fit has none. Pass one, or "
            "base_margin=0 if that is meant."
        )
    for at, rows in enumerate(fit.evaluation):
        if has_margin and rows.offsets is None:
            raise DataError(
                f"The training set has a base_margin, but eval_set[{at}] has none. Pass it as "
                "(X, y, sample_weight, base_margin), with a margin of 0 if that is meant."
            )
    if fit.config.tree_method == "approx" and any(s.table for s in (fit.train, *fit.evaluation)):
        raise ParameterError(
            "tree_method='approx' cuts the values again for each tree, but a Dataset keeps only "
            "bins. Pass X and y, or use tree_method='hist'."
        )


def _binned(fit: Fit[Config]) -> Fit[Config]:
    """Bin the training set, and then the evaluation sets by its cuts."""
    layout, max_bin = fit.layout, fit.config.max_bin
    train = fit.train.binned(layout, max_bin)
    cuts = train.bins(layout, max_bin).cuts
    with layout.ranks.together():
        for at, rows in enumerate(fit.evaluation):
            if rows.table and not have_same_edges(rows.table.cuts, cuts):
                raise DataError(
                    f"eval_set[{at}] is a Dataset with other cuts than the training set. Make it "
                    "with like=the training Dataset, or pass (X, y)."
                )
    evaluation = [rows.binned(layout, max_bin, cuts) for rows in fit.evaluation]
    return replace(fit, train=train, evaluation=evaluation)


def _with_class_weights(fit: BoostingFit) -> BoostingFit:
    """Multiply the class weights into the rows'. The booster does so with `scale_pos_weight`."""
    config, evaluation = fit.config, fit.evaluation
    by_class = fixed_class_weights(fit.train, config.class_weights)
    train = with_class_weights(fit.train, by_class)
    if by_class is not None:
        check_every_target_has_weight(train, fit.start.targets)
    if default_metric_weighs_classes(config):
        evaluation = [
            favour_positives(with_class_weights(rows, by_class), config.scale_pos_weight)
            for rows in evaluation
        ]
    return replace(fit, train=train, evaluation=evaluation, class_weights=by_class)

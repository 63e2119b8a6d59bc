"""`--holdout` and `--cv`: scores on rows that a model has not seen, beside a constant's."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, TypeAlias

import click
import numpy as np

from hedgerow import Model
from hedgerow.toolkit.fitting import Recipe
from hedgerow_io.cli.fitting import metrics_on
from hedgerow_io.cli.parts import Part, Plan
from hedgerow_io.messages import note
from hedgerow_io.reading.file_data import FileData

#: For each metric, the model's value and the baseline's.
Scores: TypeAlias = dict[str, tuple[float, float]]

#: Printed after the model's own, since they are easier to judge.
_PLAIN_METRICS: Final = {
    "regression": ["mae"],
    "binary": ["error", "auc"],
    "multiclass": ["merror"],
    "multilabel": ["error"],
    "ranking": ["ndcg@10"],
    "survival": ["concordance"],
}

#: The same metrics for a forest whose training rows have only two of several classes.
_FOR_TWO_CLASSES: Final = {"mlogloss": "logloss", "merror": "error"}

_BASELINES: Final = {
    "regression": "the mean, or the constant that suits the objective",
    "classification": "the commonest class, with the classes' shares for probabilities",
    "ranking": "the same score, which is as good as a random order",
    "survival": "the same risk",
}

_STEPS_TO_A_CONSTANT: Final[dict[str, Any]] = {"n_estimators": 40, "learning_rate": 0.5}

#: The parameters on which a constant prediction or its metrics depend.
_OF_THE_LOSS: Final = (
    "quantile_alpha",
    "huber_slope",
    "tweedie_variance_power",
    "target_weights",
    "aft_loss_distribution",
    "aft_loss_distribution_scale",
)


def scores_of_parts(
    fit: Callable[[Recipe, FileData], Model],
    recipe: Recipe,
    whole: Model,
    data: FileData,
    parts: list[Part],
    folder: Path | None,
) -> Iterator[Scores]:
    """Fit on each part's training rows in turn, and score on its test rows.

    `whole` is the model that trained on all rows, by that `recipe`.
    """
    recipe = recipe.changed(checkpoint=None, unknown_category="missing")
    if not recipe.is_forest and whole.targets.task == "multiclass":
        # A part with only two of the classes must still suit the parameters and metrics.
        recipe = recipe.changed(objective=recipe.parameters["objective"] or "multi:softprob")
    for part in parts:
        # The fit on all rows gives any warning once, and with the file's own row numbers.
        with warnings.catch_warnings(action="ignore"):
            train, test = data.rows(part.train, folder), data.rows(part.test, folder)
            model = fit(recipe, train)
            metrics, constant = _metrics_of(model), _constant_like(model, recipe, train)
            found = metrics_on(test, model, metrics)
            usual = metrics_on(_without_features(test), constant, metrics)
        if model.targets.task == whole.targets.task:
            yield {name: (found[name], usual[name]) for name in found}
        else:
            yield {name: (found[own], usual[own]) for name, own in _FOR_TWO_CLASSES.items()}


def print_scores(scores: list[Scores], plan: Plan, task: str, has_margins: bool) -> None:
    """Print a table of the scores. For several folds it has their means and the model's spread."""
    is_cv = len(scores) > 1
    baseline = "the base margin plus the best constant" if has_margins else _BASELINES[task]
    note(f"{plan.description} The baseline always predicts {baseline}.")
    click.echo("metric\tmodel\tbaseline" + "\tmodel_std" * is_cv)
    for name in scores[0]:
        pairs = np.array([own[name] for own in scores])
        # A fold of one class has no AUC.
        pairs = pairs if np.isnan(pairs[:, 0]).all() else pairs[~np.isnan(pairs[:, 0])]
        values = [*pairs.mean(axis=0), *[pairs[:, 0].std()] * is_cv]
        click.echo("\t".join([name, *(f"{value:.6g}" for value in values)]))


def _metrics_of(model: Model) -> list[str]:
    own = model.parameters.get("eval_metric") or [model.link_objective.default_metric]
    plain = _PLAIN_METRICS.get(model.targets.task, []) if model.outputs_per_target == 1 else []
    return list(dict.fromkeys([*own, *plain]))


def _constant_like(model: Model, recipe: Recipe, train: FileData) -> Model:
    """Return the baseline: a model with the same loss that predicts one constant."""
    # Boosting starts from the best constant, and has nothing to add without features.
    names = [*_OF_THE_LOSS, "eval_metric", "backend"]
    names += ["objective"] * bool(model.link_objective.built_in_name)
    settings = {name: recipe.parameters[name] for name in names if name in recipe.parameters}
    # With margins it starts from those instead, and has to find the constant step by step.
    steps = _STEPS_TO_A_CONSTANT if "base_margin" in train.per_row else {"n_estimators": 1}
    boosting = Recipe.default(model.estimator.replace("Forest", "Boosting"))
    constant = boosting.changed(effort="low", verbose=False, **steps, **settings)
    return constant.fit(_without_features(train).without_ties().by_argument)


def _without_features(data: FileData) -> FileData:
    return replace(data, features=np.zeros((data.targets.num_rows, 1), np.float32))


def print_metrics(metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        click.echo(f"{name}\t{value:.6g}")

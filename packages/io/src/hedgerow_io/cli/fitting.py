"""Chooses the estimator for a dataset and fits it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import Model
from hedgerow.interfaces import (
    Collective,
    DataError,
    ForScheduler,
    ParameterError,
    Roles,
    SingleRank,
)
from hedgerow.toolkit import counted, listed, own_spelling, shown
from hedgerow.toolkit.data import agree_schema, agree_targets, as_table
from hedgerow.toolkit.fitting import Recipe, evaluate
from hedgerow.toolkit.models import Schema, Targets
from hedgerow_io.cli.scanning import Origin
from hedgerow_io.cli.settings import parse_settings
from hedgerow_io.cli.spreading import read_by_workers
from hedgerow_io.file_rows import FilesNotSharedError
from hedgerow_io.messages import note
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.parquet import ParquetFiles
from hedgerow_io.reading.text import is_text

ESTIMATORS = {
    "boosting": {
        "regression": "BoostingRegressor",
        "classification": "BoostingClassifier",
        "ranking": "BoostingRanker",
        "survival": "BoostingSurvival",
    },
    "forest": {"regression": "ForestRegressor", "classification": "ForestClassifier"},
}
_TASKS_BY_PREFIX = {
    "reg:": "regression",
    "count:": "regression",
    "binary:": "classification",
    "multi:": "classification",
    "rank:": "ranking",
    "survival:": "survival",
}
# Up to this many whole numbers might be classes, and the note says so.
_FEW_VALUES = 30


def parameters_from(settings: Sequence[str], family: str) -> dict[str, Any]:
    """Return the parameters of `--set`. Raise for one that this `--model` does not have."""
    owners = {
        name: owner
        for owner in sorted(ESTIMATORS, key=lambda owner: owner == family)
        for estimator in ESTIMATORS[owner].values()
        for name in Recipe.default(estimator).parameters
    }
    parameters = parse_settings(settings, sorted(owners))
    for name in parameters:
        if owners[name] != family:
            raise ParameterError(f"The parameter {shown(name)} is for --model {owners[name]}.")
    if not parameters.get("gather_trees", True):
        raise ParameterError("gather_trees=False does not apply: a model file holds every tree.")
    return parameters


def task_of_objective(objective: object) -> str | None:
    """Return the task that a built-in objective's name implies."""
    name = str(own_spelling("objective", objective))
    implied = (task for start, task in _TASKS_BY_PREFIX.items() if name.startswith(start))
    return next(implied, None)


def implied_task(roles: Roles, task: str | None) -> str | None:
    """Return the task that the named columns imply. `task` is what --task or the objective says."""
    is_survival = bool(roles.time or roles.event or task == "survival")
    if is_survival and not (roles.time and roles.event and not roles.target and not roles.qid):
        raise DataError("Survival needs --time COL and --event COL, and no --target or --qid.")
    implied = "survival" if is_survival else "ranking" if roles.qid else task
    if task not in (None, implied):
        raise DataError(f"--{'qid' if roles.qid else 'time'} is for {implied}, not for {task}.")
    return implied


def check_trainable(data: FileData, label: str) -> None:
    """Raise if there is no feature, or if all rows have one group or one time."""
    if not data.features.shape[1]:
        raise DataError(f"{label}: No column is left to predict from.")
    for role in data.per_row.keys() & {"groups", "timestamps"}:
        column, name = data.per_row[role].column(0), data.per_row[role].column_names[0]
        if pc.all(pc.equal(column, column[0])).as_py():
            raise DataError(
                f"{label}: The column {shown(name)} has one value in all rows, which is too few "
                f"for --{role} to hold any out. Name another column, or leave out --{role}."
            )


def columns_to_learn(data: FileData, task: str) -> tuple[Schema, Targets]:
    """Return the features and the targets that a model trained on `data` will have."""
    alone = SingleRank()
    schema, _ = agree_schema(as_table(data.features), data.categorical, alone, "row")
    targets = agree_targets(data.targets, task == "classification", alone)
    if task == "ranking":
        return schema, replace(targets, task="ranking")
    return schema, replace(targets, task="survival") if task == "survival" else targets


def infer_task(data: FileData) -> str:
    """Choose the task from the labels, and tell the user which it is."""
    if "qid" in data.per_row:
        note("Task: ranking, since the rows have a qid. To ignore it, pass --task.")
        return "ranking"
    targets, categorical = data.targets, data.has_classes
    names = listed(targets.column_names)
    distinct = [pc.unique(column).drop_null() for column in targets.columns]
    if targets.num_columns > 1:
        if all(_all_among(values, [0, 1]) for values in distinct):
            note(f"Task: multi-label classification, since {names} hold only 0 and 1.")
            return "classification"
        for name, column in zip(targets.column_names, targets.columns, strict=True):
            if _holds_words(column):
                raise DataError(
                    f"The target {shown(name)} holds text, but several targets must all be "
                    "numbers, or all be 0 and 1. Train a model of its own for it."
                )
        note(f"Task: regression, since {names} hold numbers.")
        return "regression"

    (values,) = distinct
    if categorical or _holds_words(targets.column(0)):
        note(f"Task: classification, since {names} holds categories.")
        return "classification"
    for low in (0, -1):
        if _all_among(values, [low, 1]):
            note(f"Task: classification, since {names} holds only {low} and 1.")
            return "classification"
    could_be_classes = len(values) <= _FEW_VALUES and _all_whole(values)
    hint = " If they stand for classes, pass --task classification." if could_be_classes else ""
    note(f"Task: regression, since {names} holds numbers.{hint}")
    return "regression"


def make_recipe(
    family: str, task: str, parameters: dict[str, Any], categorical: Sequence[str]
) -> Recipe:
    """Return the estimator for `--model` and the task, with these parameters."""
    if task not in ESTIMATORS[family]:
        raise ParameterError(f"A {family} cannot do {task}. Leave out --model.")
    recipe = Recipe.default(ESTIMATORS[family][task])
    if foreign := sorted(parameters.keys() - recipe.parameters.keys()):
        raise ParameterError(f"The parameter {shown(foreign[0])} does not apply to {task}.")
    return recipe.changed(**parameters, categorical_features=list(categorical) or None)


def fit(recipe: Recipe, tables: list[FileData], origins: list[Origin], ranks: Collective) -> Model:
    """Fit on the first of the `tables`. Boosting watches any other as held-out rows."""
    tables, parameters = tables[:1] if recipe.is_forest else tables, recipe.parameters
    data, *held_out = parts = [table.share(ranks, parameters["data_split"]) for table in tables]
    sets = [own.by_argument for own in parts]
    if origins[0].is_scanned(tables[0]) and parameters.get("tree_method") != "approx":
        # A bad parameter is refused before the rows are binned.
        with ranks.together():
            recipe.check()
        like = origins[0].scan(data, parameters, ranks, None)
        scanned = [like, *(origins[1].scan(own, parameters, ranks, like) for own in held_out)]
        sets = [{"X": dataset} for dataset in scanned]
    with warnings.catch_warnings():
        if ranks.rank:
            warnings.simplefilter("ignore")  # The first rank says the same.
        return recipe.fit(sets[0], sets[1:])


def fit_on_scheduler(
    recipe: Recipe, tables: list[FileData], sources: list[ParquetFiles | None], address: str
) -> Model:
    """Fit on Dask workers, which read `sources` where they can. Other tables are sent to them."""
    train, *held_out = map(read_by_workers, tables, sources)
    held_out = [] if recipe.is_forest else held_out
    try:
        return recipe.fit(train | {"X": ForScheduler(train["X"], address)}, held_out)
    except FilesNotSharedError as error:
        note(f"{error} So the rows go through the scheduler, which is slower.")
        return fit_on_scheduler(recipe, tables, [None] * len(tables), address)


def metrics_on(rows: FileData, model: Model, metrics: list[str] | None = None) -> dict[str, float]:
    """Return a model's metrics on labelled rows: by default those that its training reported."""
    return evaluate(model, rows.features, rows.targets, metrics, **rows.without_ties().arguments)


def summary(model: Model, data: FileData) -> str:
    """Describe the fit. It lists the categorical columns, where a misread one would show."""
    rows, features = data.features.shape
    categorical = [column.name for column in model.schema.columns if column.categories]
    length = counted(model.used_rounds, "tree" if model.aggregation == "mean" else "round")
    score = model.oob_score
    return (
        f"Trained {length} on {counted(rows, 'row')} and "
        f"{counted(features, 'feature')}"
        + (f", with categories in {listed(categorical)}." if categorical else ".")
        + ("" if score is None else f" The out-of-bag score is {score:.6g}.")
    )


def _holds_words(column: pa.ChunkedArray) -> bool:
    return is_text(column) or pa.types.is_dictionary(column.type)


def _all_among(values: pa.Array, allowed: list[int]) -> bool:
    # Two values and NaN at most.
    return len(values) <= 3 and all(v in allowed or v != v for v in values.to_pylist())


def _all_whole(values: pa.Array) -> bool:
    return all(isinstance(v, int | float) and float(v).is_integer() for v in values.to_pylist())

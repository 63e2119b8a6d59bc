"""The `train` command."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from hedgerow import Model
from hedgerow.interfaces import Roles
from hedgerow.toolkit import shown
from hedgerow.toolkit.fitting import Recipe
from hedgerow.toolkit.models import open_backend
from hedgerow_io.cli import fitting, flags, scoring, spreading
from hedgerow_io.cli.loading import NO_FOREST_MARGIN
from hedgerow_io.cli.outputs import check_output
from hedgerow_io.cli.parts import plan_scoring
from hedgerow_io.cli.scanning import Origin
from hedgerow_io.locations import STANDARD_INPUT, DataFiles
from hedgerow_io.messages import note, option
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.options import CHOICES, ReadOptions
from hedgerow_io.reading.text import markers_to_remember
from hedgerow_io.reading.training import ForTraining
from hedgerow_io.reading.whole import read_whole


@click.command()
@flags.data
@click.option("--target", multiple=True, metavar="COL", help="A column to predict. Repeatable.")
@click.option("-o", "--output", required=True, type=flags.OUTPUT, help="The model file to write.")
@click.option(
    "--model",
    "family",
    type=click.Choice(list(fitting.ESTIMATORS)),
    default="boosting",
    help="Default: boosting.",
)
@click.option(
    "--task",
    type=click.Choice(list(fitting.ESTIMATORS["boosting"])),
    help="Default: from the target.",
)
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter. Repeatable."
)
@click.option(
    "--valid",
    type=click.Path(),
    callback=flags.data_files,
    help="Held-out rows, for metrics and early stopping.",
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Also score a fit on this share of the rows, such as 0.2, which it has not seen.",
)
@click.option(
    "--cv", type=click.IntRange(2), metavar="FOLDS", help="Also score by cross-validation."
)
@click.option("--categorical", multiple=True, metavar="COL", help="A column of categories.")
@click.option("--numeric", multiple=True, metavar="COL", help="A column of numbers.")
@click.option("--drop", multiple=True, metavar="COL", help="A column to leave out.")
@flags.weight
@flags.groups
@flags.timestamps
@flags.base_margin
@flags.qid
@flags.time
@flags.event
@flags.backend
@click.option("--communicator", metavar="NAME", help="mpi, to train on the ranks of an mpiexec.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, to train on its workers.")
@click.option(
    "--data-split",
    type=click.Choice(["row", "column", "broadcast", "local"]),
    help="How ranks or workers share the work. The last two are for forests. "
    "Default: row, or broadcast for a forest.",
)
@click.option(
    "--spellings",
    type=click.Choice(CHOICES["spellings"]),
    help="Whether texts such as Oslo and OSLO are one category.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Keep the bins here for the next run, and a large table's working files.",
)
@flags.shift_index
@flags.reading
def train(
    data: DataFiles,
    output: Path,
    family: str,
    task: str | None,
    settings: tuple[str, ...],
    valid: DataFiles | None,
    holdout: float | None,
    cv: int | None,
    backend: str | None,
    communicator: str | None,
    scheduler: str | None,
    data_split: str | None,
    options: ReadOptions,
    **columns: tuple[str, ...],
) -> None:
    """Train a model on DATA: files, folders or patterns."""
    parameters = fitting.parameters_from(settings, family)
    flagged = {"backend": backend, "communicator": communicator, "data_split": data_split}
    parameters |= {name: value for name, value in flagged.items() if value is not None}
    if valid is not None and data.label == valid.label == STANDARD_INPUT:
        raise click.UsageError("Standard input can be only one of DATA and --valid.")
    if sum(option is not None for option in (valid, holdout, cv)) > 1:
        raise click.UsageError("Pass only one of --valid, --holdout and --cv.")
    roles = Roles(**columns)
    task = fitting.implied_task(
        roles, task or fitting.task_of_objective(parameters.get("objective"))
    )
    if roles.base_margin and family == "forest":
        raise click.UsageError(NO_FOREST_MARGIN)
    if options.cache and (scheduler or parameters.get("tree_method") == "approx"):
        raise click.UsageError("--cache keeps only bins, but --scheduler and approx need values.")

    ranks = spreading.open_ranks(parameters, scheduler)
    with spreading.in_step(ranks), ThreadPoolExecutor(1) as meanwhile:
        if parameters.get("backend", "cpu") == "cpu":
            # Importing it takes as long as reading a large file. The fit will meet any error again.
            meanwhile.submit(open_backend, "cpu", None)
        inputs = [data] if valid is None else [data := data.without(valid), valid]
        if ranks.rank == 0:
            check_output(output, [file.path for own in inputs for file in own.files])
        if options.cache:
            options.cache.mkdir(parents=True, exist_ok=True)
        origins = [Origin.of(own, options, roles, task) for own in inputs]
        purpose = ForTraining(roles, options, schema=None, task=task, may_rank=family == "boosting")
        training = read_whole(data, purpose)
        fitting.check_trainable(training, data.label)
        task = task or fitting.infer_task(training)
        held_out = None
        recipe = fitting.make_recipe(family, task, parameters, training.categorical)
        if valid is not None:
            schema, targets = fitting.columns_to_learn(training, task)
            schema = schema.with_date_orders(training.date_orders)
            unnamed = replace(roles, target=())
            held_out = read_whole(valid, ForModel.scoring(schema, targets, options, unnamed))
        plan = None
        if holdout or cv:
            # One process scans the rows just as its fit will, so both may use the cache.
            origin = origins[0] if ranks.size == 1 else origins[0].uncached()
            plan = plan_scoring(training, origin, recipe, task, share=holdout, n_folds=cv)

    def fit_part(own: Recipe, rows: FileData) -> Model:
        """Fit on some rows, without the cache of the fit on all of them."""
        if scheduler is None:
            return fitting.fit(own, [rows], [origins[0].uncached()], ranks)
        return fitting.fit_on_scheduler(own, [rows], [None], scheduler)

    with _showing_the_log(parameters.get("verbose") and ranks.rank == 0):
        tables = [training] if held_out is None else [training, held_out]
        if scheduler is None:
            model = fitting.fit(recipe, tables, origins, ranks)
        else:
            # Only this process can make held-out rows match the training file's types.
            sources = [spreading.parquet_for_workers(data, purpose), None]
            model = fitting.fit_on_scheduler(recipe, tables, sources, scheduler)
    # The model is saved first, so that a fault in the scoring loses nothing.
    with spreading.in_step(ranks):
        if ranks.rank == 0:
            _save(model, training, options, output)
    if plan is not None:
        scores = list(
            scoring.scores_of_parts(fit_part, recipe, model, training, plan.parts, options.cache)
        )
        if ranks.rank == 0:
            scoring.print_scores(scores, plan, task, has_margins=bool(roles.base_margin))
    if ranks.rank == 0 and held_out is not None:
        scoring.print_metrics(fitting.metrics_on(held_out, model))


def _save(model: Model, training: FileData, options: ReadOptions, output: Path) -> None:
    """Write the model file, and tell what the fit found."""
    schema = replace(model.schema, missing_markers=markers_to_remember(options.missing))
    schema = schema.with_date_orders(training.date_orders)
    # One target is 1-D in Python, as it is after `fit(table, "name")`.
    targets = replace(model.targets, flat=model.targets.flat or training.targets.num_columns == 1)
    replace(model, schema=schema, targets=targets).save(output)
    for suspects in model.suspects if schema.names else ():
        name = schema.label(suspects.columns[0])
        keeping = "" if suspects.kind == "leak" else f", and give predict {option('keep', name)}"
        note(f"To leave {shown(name)} out, pass {option('drop', name)}{keeping}.")
    note(f"{fitting.summary(model, training)} Wrote {output}.")
    if (validation := model.validation) is not None:
        sentences = validation.sentences(
            groups="--groups COL", timestamps="--timestamps COL", eval_set="--valid file"
        )
        note("\n".join(sentences))
    if isinstance(metric := model.parameters.get("threshold"), str):
        note(f"The threshold with the best {metric} on held-out rows is {model.threshold:.4g}.")
    if output.suffix.lower() in (".json", ".onnx"):
        note("It is in Hedgerow's own format, whatever its suffix. `hedgerow export` converts it.")


@contextmanager
def _showing_the_log(is_shown: object) -> Iterator[None]:
    log, handler = logging.getLogger("hedgerow"), logging.StreamHandler()
    level = log.level
    if is_shown:
        log.addHandler(handler)
        log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)

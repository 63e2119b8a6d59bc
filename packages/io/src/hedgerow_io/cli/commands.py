"""The subcommands of `hedgerow`. Each reads its input, calls the library and writes the result."""

import errno
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import hedgerow
from hedgerow.interfaces import HedgerowError, Roles
from hedgerow.toolkit import shown
from hedgerow.toolkit.models import estimator_of
from hedgerow_io.cli import fitting, flags, scoring, spreading
from hedgerow_io.cli.compiling import compile_all, count_fits
from hedgerow_io.cli.drifting import drift
from hedgerow_io.cli.exporting import export
from hedgerow_io.cli.loading import NO_FOREST_MARGIN, load_model, roles_to_score
from hedgerow_io.cli.outputs import check_output, check_table_suffix, write_tables
from hedgerow_io.cli.parts import plan_scoring
from hedgerow_io.cli.scanning import Origin
from hedgerow_io.locations import STANDARD_INPUT, DataFiles
from hedgerow_io.messages import ON_COMMAND_LINE, note, option, setting
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.options import CHOICES, ReadOptions
from hedgerow_io.reading.text import markers_to_remember
from hedgerow_io.reading.training import ForTraining
from hedgerow_io.reading.whole import read_whole
from hedgerow_io.sources import file_source


class _Commands(click.Group):
    """A command group that prints data and system errors as messages. A bug keeps its traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(), setting(ON_COMMAND_LINE, True):
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
                return super().invoke(ctx)
        except HedgerowError as error:
            raise click.ClickException(_with_margin_flag(str(error))) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click exits quietly on a closed pipe.
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hedgerow")
def cli() -> None:
    """Train boosted trees and random forests and predict, on CSV, Parquet and other files."""


cli.add_command(drift)
cli.add_command(export)


@cli.command()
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
    with spreading.in_step(ranks):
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
        estimator = fitting.make_estimator(family, task, parameters, training.categorical)
        if valid is not None:
            schema, targets = fitting.columns_to_learn(training, task)
            unnamed = replace(roles, target=())
            held_out = read_whole(valid, ForModel.scoring(schema, targets, options, unnamed))
        plan = None
        if holdout or cv:
            # One process scans the rows just as its fit will, so both may use the cache.
            origin = origins[0] if ranks.size == 1 else origins[0].uncached()
            plan = plan_scoring(training, origin, estimator, task, share=holdout, n_folds=cv)

    def fit_part(rows: FileData) -> Any:
        """Fit on some rows, without the cache and the checkpoint of the fit on all of them."""
        changes = {"checkpoint": None, "unknown_category": "missing"}
        trial = type(estimator)(**estimator.get_params() | changes)
        if family == "boosting" and model.model_.targets.task == "multiclass":
            # A part with only two of the classes must still suit the parameters and metrics.
            trial.set_params(objective=trial.objective or "multi:softprob")
        if scheduler is None:
            return fitting.fit(trial, [rows], [origins[0].uncached()], ranks)
        return fitting.fit_on_scheduler(trial, [rows], [None], scheduler)

    with _showing_the_log(parameters.get("verbose") and ranks.rank == 0):
        tables = [training] if held_out is None else [training, held_out]
        if scheduler is None:
            model = fitting.fit(estimator, tables, origins, ranks)
        else:
            # Only this process can make held-out rows match the training file's types.
            sources = [spreading.parquet_for_workers(data, purpose), None]
            model = fitting.fit_on_scheduler(estimator, tables, sources, scheduler)
    # The model is saved first, so that a fault in the scoring loses nothing.
    with spreading.in_step(ranks):
        if ranks.rank == 0:
            _save(model, training, options, output)
    if plan is not None:
        scores = list(scoring.scores_of_parts(fit_part, model, training, plan.parts, options.cache))
        if ranks.rank == 0:
            scoring.print_scores(scores, plan, task, has_margins=bool(roles.base_margin))
    if ranks.rank == 0 and held_out is not None:
        _print_metrics(held_out.scored_by(model))


def _save(model: Any, training: FileData, options: ReadOptions, output: Path) -> None:
    """Write the model file, and tell what the fit found."""
    fitted = model.model_
    schema = replace(fitted.schema, missing_markers=markers_to_remember(options.missing))
    # One target is 1-D in Python, as it is after `fit(table, "name")`.
    targets = replace(fitted.targets, flat=fitted.targets.flat or training.targets.num_columns == 1)
    replace(fitted, schema=schema, targets=targets).save(output)
    for suspects in fitted.suspects if schema.names else ():
        name = schema.label(suspects.columns[0])
        keeping = "" if suspects.kind == "leak" else f", and give predict {option('keep', name)}"
        note(f"To leave {shown(name)} out, pass {option('drop', name)}{keeping}.")
    note(f"{fitting.summary(model, training)} Wrote {output}.")
    if (validation := model.model_.validation) is not None:
        sentences = validation.sentences(
            groups="--groups COL", timestamps="--timestamps COL", eval_set="--valid file"
        )
        note("\n".join(sentences))
    if isinstance(metric := fitted.parameters.get("threshold"), str):
        note(f"The threshold with the best {metric} on held-out rows is {fitted.threshold:.4g}.")
    if output.suffix.lower() in (".json", ".onnx"):
        note("It is in Hedgerow's own format, whatever its suffix. `hedgerow export` converts it.")


@cli.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@flags.data
@click.option(
    "-o",
    "--output",
    type=flags.OUTPUT,
    help="A CSV, .parquet, .feather, .json or .jsonl file. Default: standard output.",
)
@click.option("--proba", is_flag=True, help="Give a classifier's probabilities.")
@click.option(
    "--keep", multiple=True, metavar="COL", help="A column to copy, such as an id. Repeatable."
)
@flags.base_margin
@flags.backend
@flags.shift_index
@flags.reading
def predict(
    model_file: Path,
    data: DataFiles,
    output: Path | None,
    proba: bool,
    base_margin: tuple[str, ...],
    backend: str | None,
    options: ReadOptions,
) -> None:
    """Predict each row of DATA, with a column per target."""
    if output == Path("-"):
        output = None
    if output is not None:
        check_output(output, [model_file, *(file.path for file in data.files)])
        check_table_suffix(output)
    model = load_model(model_file, backend, base_margin)
    if proba and not model.targets.are_classes:
        kind = "a regressor" if model.targets.task == "regression" else f"for {model.targets.task}"
        raise click.ClickException(f"--proba needs a classifier, and {model_file} is {kind}.")
    purpose = ForModel.predicting(
        model.schema, model.targets, options, Roles(base_margin=base_margin)
    )
    source = file_source(data, purpose)
    write_tables(
        model.predict_batches(source, proba=proba, base_margin=base_margin or None), output
    )


@cli.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@flags.data
@click.option(
    "--metric", multiple=True, metavar="NAME", help="Repeatable. Default: the model's own."
)
@click.option(
    "--target", multiple=True, metavar="COL", help="The labels, if not named as in training."
)
@flags.weight
@flags.base_margin
@flags.qid
@flags.time
@flags.event
@flags.backend
@flags.shift_index
@flags.reading
def evaluate(
    model_file: Path,
    data: DataFiles,
    metric: tuple[str, ...],
    backend: str | None,
    options: ReadOptions,
    **columns: tuple[str, ...],
) -> None:
    """Score a model on the labelled rows of DATA."""
    model = load_model(model_file, backend, columns["base_margin"])
    roles = roles_to_score(Roles(**columns), model)
    rows = read_whole(data, ForModel.scoring(model.schema, model.targets, options, roles))
    estimator = estimator_of(model).set_params(backend=backend or "cpu")
    _print_metrics(rows.scored_by(estimator, list(metric) or None))


@cli.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@click.option("--all", "list_all", is_flag=True, help="List every column and target, not just 20.")
def describe(model_file: Path, list_all: bool) -> None:
    """Report a model's task, columns, training curve and importances."""
    model = hedgerow.Model.load(model_file)
    click.echo(hedgerow.describe(model, max_rows=None) if list_all else hedgerow.describe(model))


@cli.command("compile")
@flags.backend
def compile_kernels(backend: str | None) -> None:
    """Compile the kernels now and keep them on disk, for an image or a new cluster."""
    backend = backend or "cpu"
    with click.progressbar(length=count_fits(backend), label="Compiling", file=sys.stderr) as bar:
        for _ in compile_all(backend):
            bar.update(1)
    note("The kernels are compiled.")


@cli.command()
def plugins() -> None:
    """List the installed plugins, and why any cannot be used."""
    click.echo(str(hedgerow.plugins()))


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


def _with_margin_flag(message: str) -> str:
    """Return a message of the library with its argument `base_margin` spelt as the option."""
    # A quoted column or a file may have that name too, but not between spaces.
    spelt = re.sub(r"(?<!\S)base_margin(?=[=, ])", "--base-margin", message)
    return spelt.replace("--base-margin=", "--base-margin ")


def _print_metrics(metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        click.echo(f"{name}\t{value:.6g}")

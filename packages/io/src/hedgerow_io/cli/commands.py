"""The subcommands of `hedgerow`. Each reads its input, calls the library and writes the result."""

import errno
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
from sklearn.base import clone

import hedgerow
from hedgerow._model import model_of
from hedgerow._model.access import remember_missing_markers
from hedgerow._model.frames import prediction_table
from hedgerow._params.checking import checked
from hedgerow.interfaces import HedgerowError
from hedgerow_io.cli import fitting, flags, leak_checks, scoring, spreading
from hedgerow_io.cli.compiling import small_fits
from hedgerow_io.cli.outputs import check_output, check_table_suffix, write_tables
from hedgerow_io.cli.parts import plan_scoring
from hedgerow_io.cli.scanning import Origin
from hedgerow_io.messages import note, showing_the_log, with_margin_flag
from hedgerow_io.reading.conforming import read_features, read_labelled
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.folders import DataFiles
from hedgerow_io.reading.holding import runs_of
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.roles import Roles
from hedgerow_io.reading.shape import Shape
from hedgerow_io.reading.text import MISSING_MARKERS
from hedgerow_io.reading.training import read_training


class _Commands(click.Group):
    """A command group that prints data and system errors as messages. A bug keeps its traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
                return super().invoke(ctx)
        except HedgerowError as error:
            raise click.ClickException(with_margin_flag(str(error))) from error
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
    type=click.Choice(["merge", "keep"]),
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
    if valid is not None and data.paths == valid.paths == [Path("-")]:
        raise click.UsageError("Standard input can be only one of DATA and --valid.")
    if sum(option is not None for option in (valid, holdout, cv)) > 1:
        raise click.UsageError("Pass only one of --valid, --holdout and --cv.")
    roles, inputs = Roles(**columns), [data] if valid is None else [data, valid]
    task = roles.implied_task(task or fitting.task_of_objective(parameters.get("objective")))
    if roles.base_margin and family == "forest":
        raise click.UsageError("--base-margin is for boosting: a forest has no margin to add to.")
    if options.cache and (scheduler or parameters.get("tree_method") == "approx"):
        raise click.UsageError("--cache keeps only bins, but --scheduler and approx need values.")

    ranks = spreading.open_ranks(parameters, scheduler)
    with spreading.in_step(ranks):
        if ranks.rank == 0:
            check_output(output, [path for own in inputs for path in own.paths])
        if options.cache:
            options.cache.mkdir(parents=True, exist_ok=True)
        origins = [Origin.of(own, options, roles, task) for own in inputs]
        training = read_training(data, roles, task, options, may_rank=family == "boosting")
        task = task or fitting.infer_task(training)
        held_out = None
        estimator = fitting.make_estimator(family, task, parameters, training.categorical)
        if valid is not None:
            shape = Shape.of_dataset(training, task == "classification", estimator._task)
            held_out = read_labelled(valid, shape, options, replace(roles, target=()))
        for warning in leak_checks.warnings_about(training, task == "classification"):
            note(f"Warning: {warning}")
        plan = None
        if holdout or cv:
            # One process scans the rows just as its fit will, so both may use the cache.
            origin = origins[0] if ranks.size == 1 else origins[0].uncached()
            plan = plan_scoring(training, origin, estimator, holdout, cv)

    def fit_part(rows: FileData) -> Any:
        """The cache and the checkpoint belong to the fit on all rows."""
        trial = clone(estimator).set_params(checkpoint=None, unknown_category="missing")
        if family == "boosting" and model_of(model).targets.task == "multiclass":
            # A part with only two of the classes must still suit the parameters and metrics.
            trial.set_params(objective=trial.objective or "multi:softprob")
        if scheduler is None:
            return fitting.fit(trial, [rows], [origins[0].uncached()], ranks)
        return fitting.fit_on_scheduler(trial, [rows], [None], scheduler)

    with showing_the_log(checked("verbose", parameters.get("verbose")) and ranks.rank == 0):
        tables = [training] if held_out is None else [training, held_out]
        if scheduler is None:
            model = fitting.fit(estimator, tables, origins, ranks)
        else:
            # Only this process can make held-out rows match the training file's types.
            sources = [spreading.parquet_for_workers(data, options, roles), None]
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
    # The usual words are missing values in any later file, so the model need not list them.
    if markers := {text for text in options.missing if text.lower() not in MISSING_MARKERS}:
        remember_missing_markers(model, sorted(markers))
    model.save(output)
    note(f"{fitting.summary(model, training)} Wrote {output}.")
    if (validation := model_of(model).validation) is not None:
        sentences = validation.sentences(
            groups="--groups COL", timestamps="--timestamps COL", eval_set="--valid file"
        )
        note("\n".join(sentences))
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
        check_output(output, [model_file, *data.paths])
        check_table_suffix(output)
    model = _load(model_file, backend, base_margin)
    shape = Shape.of_model(model)
    if proba and not shape.targets.are_classes:
        kind = "a regressor" if shape.targets.task == "regression" else f"for {shape.targets.task}"
        raise click.ClickException(f"--proba needs a classifier, and {model_file} is {kind}.")
    rows = read_features(data, shape, options, Roles(base_margin=base_margin))
    features = rows.features
    # Sparse rows are few bytes, however many columns they have.
    width = shape.targets.n_outputs + (len(shape.schema) if isinstance(features, pa.Table) else 0)
    tables = (
        prediction_table(
            model.model_,
            features[run],
            proba,
            kept={name: own[run] for name, own in rows.carried},
            **{name: own[run] for name, own in rows.arguments.items()},
        )
        for run in runs_of(features.shape[0], width)
    )
    write_tables(tables, output)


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
    model = _load(model_file, backend, columns["base_margin"])
    shape, roles = Shape.of_model(model), Roles(**columns)
    if shape.targets.task == "survival" and not roles.target:
        roles = replace(roles, time=roles.time or ("time",), event=roles.event or ("event",))
    roles.implied_task(shape.targets.task)
    rows = read_labelled(data, shape, options, roles)
    _print_metrics(rows.scored_by(model, list(metric) or None))


@cli.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@click.option("--all", "list_all", is_flag=True, help="List every column and target, not just 20.")
def describe(model_file: Path, list_all: bool) -> None:
    """Report a model's task, columns, training curve and importances."""
    model = hedgerow.load(model_file)
    click.echo(hedgerow.describe(model, max_rows=None) if list_all else hedgerow.describe(model))


@cli.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@click.option("-o", "--output", required=True, type=flags.OUTPUT, help="The file to write.")
@click.option(
    "--format", metavar="NAME", help="xgboost or onnx. Default: by the suffix .json or .onnx."
)
@click.option(
    "--base-margin",
    type=float,
    metavar="NUMBER",
    help="A margin for every row, to build into the file. 0 exports the trees alone.",
)
def export(model_file: Path, output: Path, format: str | None, base_margin: float | None) -> None:
    """Write a model for XGBoost or an ONNX runtime to serve."""
    check_output(output, [model_file])
    hedgerow.export(hedgerow.load(model_file), output, format, base_margin=base_margin)
    note(f"Wrote {output}.")


@cli.command("compile")
@flags.backend
def compile_kernels(backend: str | None) -> None:
    """Compile the kernels now and keep them on disk, for an image or a new cluster."""
    with click.progressbar(
        small_fits(backend or "cpu"), label="Compiling", file=sys.stderr
    ) as fits:
        for fit in fits:
            fit()
    note("The kernels are compiled.")


@cli.command()
def plugins() -> None:
    """List the installed plugins, and why any cannot be used."""
    click.echo(str(hedgerow.plugins()))


def _load(path: Path, backend: str | None, base_margin: tuple[str, ...]) -> Any:
    """Return the model, or raise before any data is read if --base-margin does not suit it."""
    model = hedgerow.load(path)
    if model_of(model).needs_offsets and not base_margin:
        raise click.ClickException(
            f"{path} was trained with a base margin, and its results are wrong without one. Pass "
            "--base-margin COL, or --base-margin 0 for the trees alone."
        )
    model.model_._check_offsets(base_margin or None)
    return model if backend is None else model.set_params(backend=backend)


def _print_metrics(metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        click.echo(f"{name}\t{value:.6g}")

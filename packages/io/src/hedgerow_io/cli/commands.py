"""The subcommands of `hedgerow`. Each reads its input, calls the library and writes the result."""

import errno
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import hedgerow
from hedgerow.interfaces import HedgerowError, Roles
from hedgerow_io.cli import fitting, flags, scoring
from hedgerow_io.cli.drifting import drift
from hedgerow_io.cli.exporting import export
from hedgerow_io.cli.loading import load_model, roles_to_score
from hedgerow_io.cli.outputs import check_output, check_table_suffix, write_tables
from hedgerow_io.cli.reporting import report
from hedgerow_io.cli.training import train
from hedgerow_io.locations import DataFiles
from hedgerow_io.messages import ON_COMMAND_LINE, note, setting
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.options import ReadOptions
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
cli.add_command(report)
cli.add_command(train)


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
@flags.scoring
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
    scoring.print_metrics(fitting.metrics_on(rows, model, list(metric)))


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
    from hedgerow_io.cli.compiling import compile_all, count_fits  # Its imports are slow.

    backend = backend or "cpu"
    with click.progressbar(length=count_fits(backend), label="Compiling", file=sys.stderr) as bar:
        for _ in compile_all(backend):
            bar.update(1)
    note("The kernels are compiled.")


@cli.command()
def plugins() -> None:
    """List the installed plugins, and why any cannot be used."""
    click.echo(str(hedgerow.plugins()))


def _with_margin_flag(message: str) -> str:
    """Return a message of the library with its argument `base_margin` spelt as the option."""
    # A quoted column or a file may have that name too, but not between spaces.
    spelt = re.sub(r"(?<!\S)base_margin(?=[=, ])", "--base-margin", message)
    return spelt.replace("--base-margin=", "--base-margin ")

"""The options that several commands share."""

import csv
import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from hedgerow.interfaces import ParameterError
from hedgerow_io.locations import DataFiles, NoFilesError
from hedgerow_io.reading.options import CHOICES, ReadOptions

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)

_Command = Callable[..., None]


def data_files(context: click.Context, parameter: click.Parameter, typed: Any) -> DataFiles | None:
    """Find the files of an argument or an option that takes files, folders and patterns."""
    if typed is None:
        return None
    locations = [typed] if isinstance(typed, str) else typed
    for url in (location for location in locations if "://" in location):
        raise click.BadParameter(f"{url} does not exist. The command line reads no URL.")
    try:
        return DataFiles.at(*locations)
    except NoFilesError as error:
        raise click.BadParameter(str(error)) from None


def _separator(context: click.Context, parameter: click.Parameter, typed: str | None) -> str | None:
    return "\t" if typed in ("tab", r"\t") else typed


def _names(context: click.Context, parameter: click.Parameter, typed: str | None) -> object:
    rows = csv.reader((typed or "").splitlines(), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row)


_READING = [
    click.option(
        "--format",
        type=click.Choice(CHOICES["format"]),
        help="The format of DATA, if it is not recognised.",
    ),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Default: utf-8."),
    click.option(
        "--separator", metavar="CHAR", callback=_separator, help="Default: one of , ; | and tab."
    ),
    click.option(
        "--skip", type=click.IntRange(0), metavar="N", help="Leave out the first N lines."
    ),
    click.option(
        "--skip-footer", type=click.IntRange(0), metavar="N", help="Leave out the last N lines."
    ),
    click.option(
        "--no-header", is_flag=True, help="No header: the columns are column1, column2 and so on."
    ),
    click.option(
        "--names", metavar="A,B,C", callback=_names, help="No header: the columns have these names."
    ),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="One more cell text that means missing."
    ),
    click.option("--decimal", type=click.Choice(CHOICES["decimal"]), help="The decimal mark."),
    click.option(
        "--date-order",
        type=click.Choice(CHOICES["date_order"]),
        help="The order of day, month and year in dates such as 01/02/2024.",
    ),
]

data = click.argument("data", nargs=-1, required=True, type=click.Path(), callback=data_files)

shift_index = click.option(
    "--shift-index",
    type=click.IntRange(-1, 1),
    metavar="-1|0|1",
    help="Added to each index of a LIBSVM file that counts unlike the training file.",
)

backend = click.option("--backend", metavar="NAME", help="Default: cpu. See `hedgerow plugins`.")


def _column(flag: str, text: str) -> Callable[[_Command], _Command]:
    def as_tuple(context: click.Context, parameter: click.Parameter, name: str | None) -> Any:
        return () if name is None else (name,)

    return click.option(flag, metavar="COL", callback=as_tuple, help=text)


weight = _column("--weight", "A column of row weights.")
qid = _column("--qid", "For ranking: the column of each row's query.")
groups = _column("--groups", "A column such as a patient's id, whose groups are held out whole.")
timestamps = _column("--timestamps", "A column of dates or numbers. The latest rows are held out.")
base_margin = click.option(
    "--base-margin",
    multiple=True,
    metavar="COL|NUMBER",
    help="Each row's margin before the first tree: a column, one for each output, or a number.",
)
time = _column("--time", "For survival: the column of the times.")
event = _column("--event", "For survival: a column of 1 for an event and 0 for a censored time.")


def reading(command: _Command) -> _Command:
    """Add the options on reading DATA. The command gets them as one argument, `options`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        given = {f.name: arguments.pop(f.name) for f in fields(ReadOptions) if f.name in arguments}
        try:
            options = ReadOptions(**given)
        except ParameterError as error:
            raise click.UsageError(str(error)) from None
        command(options=options, **arguments)

    return _with_options(gather, _READING)


def scoring(command: _Command) -> _Command:
    """Add the options of a command that runs a model on labelled DATA, with those of `reading`."""
    target = click.option(
        "--target", multiple=True, metavar="COL", help="The labels, if not named as in training."
    )
    options = [target, weight, base_margin, qid, time, event, backend, shift_index]
    return _with_options(reading(command), options)


def _with_options(command: _Command, options: Sequence[Callable[[_Command], _Command]]) -> _Command:
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)

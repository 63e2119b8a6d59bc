"""The `report` command."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import hedgerow
from hedgerow.interfaces import Roles
from hedgerow.toolkit import listed
from hedgerow_io.cli import flags
from hedgerow_io.cli.loading import load_model, roles_to_score
from hedgerow_io.cli.outputs import check_output
from hedgerow_io.locations import DataFiles
from hedgerow_io.messages import note
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.formats import Content
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.libsvm import SparseRows
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.purpose import is_among
from hedgerow_io.reading.whole import read_whole


def _any_files(context: click.Context, parameter: click.Parameter, typed: Any) -> DataFiles | None:
    return flags.data_files(context, parameter, typed or None)


@click.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@click.argument("data", nargs=-1, type=click.Path(), callback=_any_files)
@click.option("-o", "--output", required=True, type=flags.OUTPUT, help="The HTML file to write.")
@flags.scoring
def report(
    model_file: Path,
    data: DataFiles | None,
    output: Path,
    backend: str | None,
    options: ReadOptions,
    **columns: tuple[str, ...],
) -> None:
    """Write a page on how good a model is, and what it does.

    DATA is optional. Give it labelled rows that the model was not trained on.
    """
    check_output(output, [model_file, *(file.path for file in (data.files if data else ()))])
    if data is None and (given := [name for name in columns if columns[name]]):
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs DATA.")
    arguments: dict[str, Any] = {}
    if data is None:
        model = hedgerow.Model.load(model_file)
    else:
        model = load_model(model_file, backend, columns["base_margin"])
        rows = read_whole(data, _purpose(model, Roles(**columns), options))
        labels = rows.targets if rows.targets.num_columns else None
        arguments = {"X": rows.features, "y": labels, **rows.arguments}
    try:
        page = hedgerow.report(model, **arguments)
    except ImportError as error:
        raise click.ClickException(str(error)) from error
    page.save(output)
    note(f"{page}\nWrote {output}.")


class _WithAnyLabels(ForModel):
    """Rows to score, or only to predict if the file has none of the model's targets."""

    def rows(self, content: Content, reader: CellReader) -> FileData:
        if isinstance(content, SparseRows):
            return super().rows(content, reader)
        names, targets = content.table.column_names, self.roles.target
        if any(is_among(name, names) for name in targets):
            return super().rows(content, reader)
        note(f"There is no column {listed(targets)}, so the report is made without labels.")
        unlabelled = replace(self, roles=Roles(base_margin=self.roles.base_margin))
        return ForModel.rows(unlabelled, content, reader)


def _purpose(model: hedgerow.Model, roles: Roles, options: ReadOptions) -> ForModel:
    """Return how to read DATA. The labels must be there if an option speaks of them."""
    kind = ForModel if roles.labels or roles.weight else _WithAnyLabels
    return kind.scoring(model.schema, model.targets, options, roles_to_score(roles, model))

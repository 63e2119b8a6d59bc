"""The `drift` command."""

from pathlib import Path
from typing import Final

import click
import pyarrow as pa

import hedgerow
from hedgerow.interfaces import Roles
from hedgerow.toolkit import counted, listed
from hedgerow_io.cli import flags
from hedgerow_io.cli.outputs import write_tables
from hedgerow_io.locations import DataFiles
from hedgerow_io.messages import note
from hedgerow_io.reading.conforming import ForModel
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.sources import file_source

#: The exit statuses 1 and 2 are those of errors.
_DRIFTED: Final = 3


@click.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@flags.data
@flags.backend
@flags.shift_index
@flags.reading
def drift(model_file: Path, data: DataFiles, backend: str | None, options: ReadOptions) -> None:
    """Compare DATA with the rows that MODEL was trained on. Exit with 3 if a column drifted."""
    model = hedgerow.Model.load(model_file, backend=backend)
    source = file_source(data, ForModel.predicting(model.schema, model.targets, options, Roles()))
    found = hedgerow.drift(model, source, as_frame=False)
    n_rows, predictions = found.pop("rows"), found.pop("predictions")
    # Rounded down, so that no column shows a score of 1 without having drifted.
    scores = pa.array(found["score"] * 100 // 1 / 100, from_pandas=True)
    table = pa.table(found | {"score": scores}).sort_by([("score", "descending")])
    write_tables(iter([table]), None)
    drifted = table.filter(table["drifted"])["column"].to_pylist()
    checked = counted(len(scores) - scores.null_count, "column")
    names = f": {listed(drifted)}" if drifted else ""
    note(f"In {counted(n_rows, 'row')}, {len(drifted) or 'none'} of {checked} drifted{names}.")
    if predictions:
        note(predictions)
    if drifted:
        raise click.exceptions.Exit(_DRIFTED)

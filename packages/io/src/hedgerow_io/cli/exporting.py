"""The `export` command."""

from pathlib import Path
from typing import Literal

import click

import hedgerow
from hedgerow_io.cli import flags
from hedgerow_io.cli.outputs import check_output
from hedgerow_io.messages import note


@click.command()
@click.argument("model_file", metavar="MODEL", type=flags.INPUT)
@click.option("-o", "--output", required=True, type=flags.OUTPUT, help="The file to write.")
@click.option(
    "--format", metavar="NAME", help="xgboost or onnx. Default: by the suffix .json or .onnx."
)
@click.option(
    "--inputs",
    type=click.Choice(["matrix", "columns"]),
    default="matrix",
    help="What an ONNX graph takes: a float32 matrix (the default), or the raw columns by name.",
)
@click.option(
    "--base-margin",
    type=float,
    metavar="NUMBER",
    help="A margin for every row, to build into the file. 0 exports the trees alone.",
)
def export(
    model_file: Path,
    output: Path,
    format: str | None,
    inputs: Literal["matrix", "columns"],
    base_margin: float | None,
) -> None:
    """Write a model for XGBoost or an ONNX runtime to serve."""
    check_output(output, [model_file])
    model = hedgerow.Model.load(model_file)
    hedgerow.export(model, output, format, inputs=inputs, base_margin=base_margin)
    note(f"Wrote {output}.")

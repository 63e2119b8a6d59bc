"""The `export` command."""

from pathlib import Path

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
    "--base-margin",
    type=float,
    metavar="NUMBER",
    help="A margin for every row, to build into the file. 0 exports the trees alone.",
)
def export(model_file: Path, output: Path, format: str | None, base_margin: float | None) -> None:
    """Write a model for XGBoost or an ONNX runtime to serve."""
    check_output(output, [model_file])
    hedgerow.export(hedgerow.Model.load(model_file), output, format, base_margin=base_margin)
    note(f"Wrote {output}.")

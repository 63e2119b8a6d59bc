import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import hedgerow as hr
from hedgerow.interfaces import DataError
from hedgerow_io.cli.commands import cli

SETTINGS = {"n_estimators": 2, "max_depth": 3, "effort": "low", "min_samples_leaf": 1}


def command(name, *arguments, status=0):
    line = [name, "--backend", "reference", *arguments]
    result = CliRunner().invoke(cli, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def write(path, text=None, **columns):
    """Write text, or else the columns as Parquet."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        pq.write_table(pa.table(columns), path)
    else:
        Path(path).write_text(text)


def refused_in_training(path, message):
    assert re.search(message, command("train", path, "--target=y", "-o", "x", status=1).stderr)
    with pytest.raises(DataError, match=message):
        hr.Dataset.scan(path, "y")


def refused_in_prediction(path, keep, message):
    assert re.search(message, command("predict", "m.hrw", path, "--keep", keep, status=1).stderr)
    with pytest.raises(DataError, match=message):
        list(hr.Model.load("m.hrw").predict_batches(path, keep=keep))

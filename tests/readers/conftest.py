from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow as hr
from readers.helpers import SETTINGS, command


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train():
    """Train on files from Python and by the command, check for equal bytes, and give the model."""

    def train(path, flags="", source=None, kind=hr.BoostingRegressor, target="y", **arguments):
        paths = path if isinstance(path, list) else [path]
        settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
        named = ["--target", target] if target else []
        command("train", *paths, "-o", "m.hrw", *named, *settings, *flags.split())
        data = hr.Dataset.scan(source or path, target, backend="reference", **arguments)
        kind(**SETTINGS, backend="reference").fit(data).save("python.hrw")
        assert Path("python.hrw").read_bytes() == Path("m.hrw").read_bytes()
        return hr.Model.load("m.hrw")

    return train


@pytest.fixture
def predict():
    """Predict from Python and by the command, check for equal tables, and give the columns."""

    def predict(path, *keep):
        paths = path if isinstance(path, list) else [path]
        command("predict", "m.hrw", *paths, "-o", "_out.parquet", *(f"--keep={n}" for n in keep))
        table = pa.concat_tables(hr.Model.load("m.hrw").predict_batches(path, keep=keep))
        assert table.to_pydict() == pq.read_table("_out.parquet").to_pydict()
        return table.to_pydict()

    return predict

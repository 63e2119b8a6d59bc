from pathlib import Path

import pytest
from click.testing import CliRunner

from hedgerow_io.cli.commands import cli
from hedgerow_io.reading.folders import DataFiles
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.roles import Roles
from hedgerow_io.reading.training import read_training


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write(content, name="data.csv"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Read content as a training file. Keywords are fields of `Roles` or `ReadOptions`."""

    def read(content, name="data.csv", task=None, target=("y",), **keywords):
        roles = {key: keywords.pop(key) for key in vars(Roles()) if key in keywords}
        roles = Roles(target=target, **roles)
        return read_training(
            DataFiles.at(write(content, name)), roles, task, ReadOptions(**keywords)
        )

    return read


@pytest.fixture
def run():
    """Run a command line and check its exit status; no failure may be a traceback."""

    def run(line, *more, status=0):
        command, *arguments = line.split()
        if command != "plugins":
            arguments = ["--backend", "reference", *arguments]  # It has nothing to compile.
        arguments = [command, *arguments, *map(str, more)]
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run

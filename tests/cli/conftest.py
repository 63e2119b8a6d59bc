import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from hedgerow.interfaces import Roles
from hedgerow_io.cli.commands import cli
from hedgerow_io.locations import DataFiles
from hedgerow_io.messages import ON_COMMAND_LINE, setting
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.training import ForTraining
from hedgerow_io.reading.whole import read_whole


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
def copy():
    """Copy a file or a folder and return the new name, since --valid cannot be DATA itself."""

    def copy(name):
        if Path(name).is_dir():
            return shutil.copytree(name, f"copy-{name}", dirs_exist_ok=True)
        return shutil.copy(name, f"copy-{name}")

    return copy


@pytest.fixture
def read(write):
    """Read content as a training file. Keywords are fields of `Roles` or `ReadOptions`."""

    def read(content, name="data.csv", task=None, target=("y",), **keywords):
        roles = {key: keywords.pop(key) for key in vars(Roles()) if key in keywords}
        roles = Roles(target=target, **roles)
        purpose = ForTraining(roles, ReadOptions(**keywords), schema=None, task=task)
        return read_whole(DataFiles.at(write(content, name)), purpose)

    with setting(ON_COMMAND_LINE, True):
        yield read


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

"""The commands do without the slowest imports."""

import subprocess
import sys

import numpy as np
import pytest

import hedgerow as hr


def imported_by(command, folder):
    arguments = [sys.executable, "-X", "importtime", "-m", "hedgerow", *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    return imported


def test_training_and_scoring_do_without_scikit_learn(tmp_path):
    rows = "".join(f"{row % 7},{'abc'[row % 3]},{row % 5}\n" for row in range(150))
    (tmp_path / "rows.csv").write_text("a,b,y\n" + rows)
    for command in ("train rows.csv --target y -o m.hrw --holdout 0.2", "evaluate m.hrw rows.csv"):
        assert "sklearn" not in imported_by(command, tmp_path)


@pytest.mark.parametrize(
    "command",
    ["--help", "predict model.hrw rows.csv", "describe model.hrw", "export model.hrw -o out.json"],
)
def test_a_command_imports_neither_scikit_learn_nor_numba(tmp_path, command):
    X = np.arange(40.0).reshape(20, 2)
    hr.BoostingRegressor(n_estimators=2, max_depth=2).fit(X, X[:, 0]).save(tmp_path / "model.hrw")
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    assert imported_by(command, tmp_path).isdisjoint({"sklearn", "numba"})

"""The commands that only use a model do without the slowest imports."""

import subprocess
import sys

import numpy as np
import pytest

import hedgerow as hr


@pytest.mark.parametrize(
    "command",
    ["--help", "predict model.hrw rows.csv", "describe model.hrw", "export model.hrw -o out.json"],
)
def test_a_command_imports_neither_scikit_learn_nor_numba(tmp_path, command):
    X = np.arange(40.0).reshape(20, 2)
    hr.BoostingRegressor(n_estimators=2, max_depth=2).fit(X, X[:, 0]).save(tmp_path / "model.hrw")
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    arguments = [sys.executable, "-X", "importtime", "-m", "hedgerow", *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"sklearn", "numba"})

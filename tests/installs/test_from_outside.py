"""Fresh installs by pip, away from the checkout: each must train and predict on a CSV file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

if "HEDGEROW_TEST_OUTSIDE" not in os.environ:
    pytest.skip("`make test ENV=outside` runs these, which take minutes", allow_module_level=True)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """`build` makes each wheel from the package's source archive."""
    folder = tmp_path_factory.mktemp("dist")
    for package in ROOT.glob("packages/*"):
        run(sys.executable, "-m", "build", "--outdir", folder, package, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["tar.gz", "whl", "git"])
def test_an_install_trains_and_predicts(source, dist, tmp_path):
    wanted = [f"git+{ROOT.as_uri()}"]
    if source != "git":
        names = ("hedgerow", "hedgerow_cpu", "hedgerow_io")
        wanted = [path for name in names for path in dist.glob(f"{name}-*.{source}")]
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/python", "-m", "pip", "install", "--no-compile", *wanted, cwd=tmp_path)

    rows = [f"r{at},{at % 10},{'high' if at % 10 > 4 else 'low'}" for at in range(60)]
    (tmp_path / "data.csv").write_text("\n".join(["id,size,kind", *rows]))
    train = "env/bin/hedgerow train data.csv --target kind --drop id --output model.hrw"
    run(*train.split(), cwd=tmp_path)
    found = run("env/bin/hedgerow", "predict", "model.hrw", "data.csv", "--keep=id", cwd=tmp_path)
    assert found.split() == ["id,kind", *(",".join(row.split(",")[::2]) for row in rows)]

"""Fresh installs by pip, away from the checkout: each must train and predict on a CSV file."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

if "HEDGEROW_TEST_OUTSIDE" not in os.environ:
    pytest.skip("`make test ENV=outside` runs these, which take minutes", allow_module_level=True)


COUNTING = """
import runpy
from numba.core import event

with event.install_recorder("numba:compile") as recorder:
    runpy.run_path("example.py")
print(len(recorder.buffer))
"""


def run(*command, cwd, **environment):
    environment = os.environ | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/build-wheels", folder, sys.executable, cwd=folder)
    return folder


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has portable kernels")
def test_the_wheels_compile_nothing_and_give_the_bytes_of_fresh_kernels(dist, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    wheels = [*dist.glob("hedgerow-*.whl"), *dist.glob("hedgerow_cpu-*.whl")]
    run("env/bin/python", "-m", "pip", "install", "--no-compile", *wheels, cwd=tmp_path)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.py").write_text(example)

    def outcome(cache, **environment):
        environment["NUMBA_CACHE_DIR"] = str(tmp_path / cache)
        printed = run("env/bin/python", "-c", COUNTING, cwd=tmp_path, **environment).splitlines()
        return int(printed.pop()), printed, (tmp_path / "model.hrw").read_bytes()

    n_compiled, *shipped = outcome("empty")
    assert n_compiled == 0
    # A processor without the portable level's instructions.
    n_compiled, *fresh = outcome("old", NUMBA_CPU_NAME="generic")
    assert n_compiled > 0
    assert fresh == shipped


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

"""`scripts/check-gpu`, with a shell script in place of Python."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check-gpu"


@pytest.fixture
def check(tmp_path):
    """Runs the script with a program for Python, and with a sanitizer that only starts that."""
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(SCRIPT, tmp_path / "scripts")

    def run(program, *arguments):
        sanitizer = 'echo "under $2"; while [ "$1" != python ]; do shift; done; "$@"'
        for name, text in {"python": program, "compute-sanitizer": sanitizer}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        tools = {"PYTHON": "python", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = [script, "--logs", "my logs", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | tools, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        ("printf 'no end of line'", "passed"),
        ("(sleep 0.2; echo 'from a child') &", "passed"),
        ("echo 'smoke: passed'; exit 3", "FAILED with status 3"),
    ],
)
def test_a_stage_leaves_its_log_and_ends_with_its_verdict(check, tmp_path, program, verdict):
    done = check(program, "smoke")
    assert done.stdout.splitlines()[-1] == f"smoke: {verdict}"
    assert done.returncode == (verdict != "passed")
    assert f"smoke: {verdict}" in (tmp_path / "my logs" / "smoke.log").read_text()


@pytest.mark.parametrize("n_failing", [0, 1])
def test_the_sanitizers_share_a_log_and_any_one_fails_them(check, tmp_path, n_failing):
    done = check(f"! mkdir failed 2>/dev/null || exit {n_failing}", "sanitizer")
    assert done.returncode == n_failing
    (log,) = (tmp_path / "my logs").iterdir()
    tools = re.findall(r"under (\w+)", log.read_text())
    assert sorted(tools) == ["initcheck", "memcheck", "racecheck", "synccheck"]


#: In place of pip: it fetches an empty wheel for each name, and says what it is to install.
PIP = """
case $3 in
    install) mkdir -p build/gpu-site; echo "$@" ;;
    wheel) mkdir -p "$7"; touch "$7/hedgerow.whl" ;;
    download) shift 10; folder=$1; shift; mkdir -p "$folder"
        for name; do touch "$folder/${name%==*}.whl"; done ;;
esac
"""


@pytest.mark.parametrize(
    ("stage", "wanted"),
    [("smoke", []), ("sanitizer", []), ("tests", ["dask"]), ("benchmark", ["xgboost"])],
)
def test_a_stage_fetches_and_installs_only_its_own_wheels(check, tmp_path, stage, wanted):
    def telling(text):
        return sorted(set(re.findall(r"/(hedgerow|dask|xgboost)\.whl", text)))

    assert check(PIP, "prepare", stage).returncode == 0
    assert telling(str(list(tmp_path.rglob("*.whl")))) == sorted(["hedgerow", *wanted])
    check(PIP, "prepare")
    assert telling(check(PIP, stage).stdout) == sorted(["hedgerow", *wanted])

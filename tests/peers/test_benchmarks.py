"""The benchmark command's workings. Nothing here depends on how fast anything is."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

STOPPED_PEER = """
import time
from dataclasses import replace

import contenders, races, results, workloads

class Endless:
    def __init__(self, job):
        self.seconds = 0 if job.n_trees == 2 else 600

    def fit(self, X, y):
        time.sleep(self.seconds)
        return self

if __name__ == "__main__":
    job, data = contenders.Job("binary", 3), workloads.Synthetic(1000, 8, n_held_out=1000)
    workload = workloads.Workload("Stopped", data, job, (contenders.xgboost, Endless), 1e-9)
    with races.race(workload, races.Method(repeats=2, cap=3)) as pair:
        results.print_table([pair.run(workload.title, "fit", workload.target)])
"""

COPIED_FRAME = """
import budgets, contenders

class Copying:
    def fit(self, frame, y):
        [frame[name].to_numpy().copy() for name in frame]

budgets.hedgerow = lambda job: Copying()
for has_float64 in (False, True):
    peak, size = budgets._peak_and_frame_mib(contenders.Job("binary", 2), 500_000, has_float64)
    print(peak / size)
"""


def output_of(*arguments, monkeypatch):
    folder = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.delenv("HEDGEROW_DATA", raising=False)
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True, timeout=300)


def test_each_row_is_printed_with_its_target(monkeypatch):
    options = "--shrink", "1000", "--repeats", "1", "--only", "predict", "real"
    table = output_of("run.py", *options, monkeypatch=monkeypatch)
    assert re.search(r"^Predict 1M rows, 100 trees +[\d.]+x +>= 2.5x +(met|MISSED)", table, re.M)
    assert re.search(r"^Predict one NumPy row +[\d.]+x +>= 3x +(met|MISSED)", table, re.M)
    assert re.search(r"^Speed on the real sets +not measured +set HEDGEROW_DATA", table, re.M)


def test_a_peer_past_the_cap_is_stopped_and_gives_a_bound(tmp_path, monkeypatch):
    (script := tmp_path / "stopped.py").write_text(STOPPED_PEER)
    table = output_of(script, monkeypatch=monkeypatch)
    assert re.search(r"^Stopped +> [\d.]+x .* met .*Endless over 3 s; loss not comp", table, re.M)


def test_one_copy_of_a_frame_is_measured_as_its_size(monkeypatch):
    """Building the frame leaves neither a higher peak nor freed memory for the copy to use."""
    shares = output_of("-c", COPIED_FRAME, monkeypatch=monkeypatch).split()
    assert list(map(float, shares)) == pytest.approx([1, 1], abs=0.1)

"""What a limit on private memory leaves is kept for the rows."""

import subprocess
import sys

import numpy as np

import hedgerow as hr
from hedgerow._distributed import layout
from hedgerow._train.tree import search

SCAN = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**34,) * 2)
import hedgerow as hr
import pyarrow.parquet
from hedgerow._memory import usage

hr.Dataset
before = usage().reserved
hr.Dataset.scan(sys.argv[1], "grade", backend="reference")
print((usage().reserved - before) / 2**30)
"""


def test_pyarrow_does_not_reserve_a_gibibyte(parts, monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    run = subprocess.run([sys.executable, "-c", SCAN, parts], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) < 0.75


def test_histograms_take_a_part_of_what_is_free(monkeypatch):
    budgets = []

    def pool(rows, bins, bin_budget, widest_level, make=search.Pool):
        budgets.append(bin_budget * 16)
        return make(rows, bins, bin_budget, widest_level)

    monkeypatch.setattr(search, "Pool", pool)
    X = np.random.default_rng(0).normal(size=(100, 3))
    for free in (0, 6 * 2**25, 2**40):
        monkeypatch.setattr(layout, "free_memory", lambda *_, free=free: free)
        hr.BoostingRegressor(n_estimators=1, effort="low", backend="reference").fit(X, X[:, 0])
    assert budgets == [2**24, 2**25, 2**29]

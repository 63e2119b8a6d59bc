from importlib.util import find_spec

import pytest

from hedgerow.interfaces import Execution

if find_spec("hedgerow_gpu") is None:
    collect_ignore_glob = ["*"]


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    from backend_gpu.machines import chosen_cupy

    chosen = chosen_cupy()
    monkeypatch.setattr("hedgerow_gpu.driver.import_cupy", lambda: chosen)
    return chosen


@pytest.fixture
def gpu():
    from hedgerow_gpu.backend import GpuBackend

    return GpuBackend(Execution(n_threads=2))

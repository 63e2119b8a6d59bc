"""A fit on bins that release their pages keeps little of their file in memory."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._dataset import stored
from support import model_bytes, shrink_batches


@pytest.fixture
def releasing(monkeypatch, tmp_path):
    """Stores scanned bins as a worker does that has no room for them."""
    of = stored.StoredTable.of

    def in_a_file(extent, batches, folder, releases_pages):
        return of(extent, batches, tmp_path, releases_pages=True)

    monkeypatch.setattr(stored.StoredTable, "of", staticmethod(in_a_file))


def scan(X, y, step):
    starts = range(0, len(y), step)
    return hr.Dataset.scan(lambda: ((X[i : i + step], y[i : i + step]) for i in starts), None)


@pytest.mark.usefixtures("releasing")
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_released_pages_change_no_byte(monkeypatch, kind, store):
    shrink_batches(monkeypatch)
    monkeypatch.setattr("hedgerow_cpu.paging.PAGE_BYTES", 1000)
    monkeypatch.setattr(stored, "_PAGE_BYTES", 500)
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 6)).clip(0)
    X, y, rows = store(X), X.sum(axis=1), random.permutation(400)[:300]
    model = kind(n_estimators=2, max_depth=9)
    assert model_bytes(model.fit(scan(X, y, 150))) == model_bytes(model.fit(X, y))
    wanted = model_bytes(model.fit(hr.Dataset(X, y).take(rows)))
    assert model_bytes(model.fit(scan(X, y, 150).take(rows))) == wanted


@pytest.mark.usefixtures("releasing")
@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
@pytest.mark.parametrize("is_forest", [False, True])
def test_most_of_the_file_is_never_in_memory_at_once(monkeypatch, tmp_path, is_forest):
    def look(*_):
        pattern = re.escape(str(tmp_path)) + r".*\n(?:.*\n)*?Rss: +(\d+) kB"
        found = re.findall(pattern, Path("/proc/self/smaps").read_text())
        resident.append(1024 * sum(map(int, found)))

    unmap, resident = stored._unmap, []
    monkeypatch.setattr(stored, "_unmap", lambda arrays: (look(), unmap(arrays)))
    monkeypatch.setattr("hedgerow_cpu.paging.PAGE_BYTES", 2**22)
    monkeypatch.setattr(stored, "_PAGE_BYTES", 2**22)
    X = np.random.default_rng(0).integers(9, size=(400_000, 40), dtype=np.uint8)
    data = scan(X, X[:, :20].sum(axis=1, dtype=float), 40_000)
    if is_forest:  # Its nodes are searched straight from their rows.
        hr.ForestRegressor(n_estimators=1, max_depth=9, max_features=0.25).fit(data)
    else:
        model = hr.BoostingRegressor(n_estimators=1, max_depth=5, learning_rate=0.3)
        model.set_params(callbacks=[look]).fit(data, eval_set=[data])
    # The file holds each bin twice, by row and by column.
    assert 0 < max(resident) < X.size

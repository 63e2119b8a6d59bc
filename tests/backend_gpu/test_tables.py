"""A table of bins on the device gives the host the rows that it asks for, and no others."""

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from backend_gpu.machines import on_shim
from backend_gpu.shim.arrays import counts
from hedgerow._dataset.digests import feature_digests, row_digests
from hedgerow._dataset.subsets import TableSubset
from hedgerow.interfaces import Cuts, HostTable
from hedgerow.testing.conformance.samples import TINY, assert_same_bits, feature_bins
from hedgerow.testing.reference_backend import ReferenceBackend
from hedgerow_gpu import backend
from support import tickets

ROWS = [slice(None), slice(0), slice(7, 30), slice(None, None, -3), slice(190, 999)]
ROWS += [np.array([5, 0, 199, 5, 1]), np.array([0]), np.empty(0, np.int64)]


@pytest.fixture(params=[np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def tables(request, gpu):
    """One table on the device and on the host. Its first and last rows are all zeros."""
    values = np.random.default_rng(0).integers(-2, 4, size=(200, 5)).clip(0).astype(np.float32)
    values[[0, 1, -1]] = 0
    cuts = Cuts(feature_bins([4] * 5, has_missing=False), np.tile([0.5, 1.5, 2.5, np.inf], 5))
    arguments = [request.param(values)], values.shape, cuts, 0
    return gpu.bin_table(*arguments), HostTable.of(*arguments)


@pytest.mark.parametrize("rows", ROWS, ids=str)
def test_any_rows_come_in_blocks(tables, rows, monkeypatch):
    monkeypatch.setattr("hedgerow_gpu.tables._DOWNLOAD_CELLS", 100)
    counts.clear()
    found, wanted = (table.bins(rows) for table in tables)
    if sparse.issparse(wanted):
        n_bytes = 5 * wanted.nnz + 8 * wanted.shape[0]
        assert found.nnz == wanted.nnz
        found, wanted = found.toarray(), wanted.toarray()
    else:
        n_bytes = wanted.nbytes
    assert_same_bits(found, wanted)
    assert counts["down"] == n_bytes or not on_shim()


def test_digests_are_those_of_the_host_and_dense_bins_stay_on_the_device(gpu, tables, monkeypatch):
    monkeypatch.setattr("hedgerow._dataset.digests._RUN_CELLS", 100)
    host = ReferenceBackend()
    for pair in (tables, [TableSubset(own, np.arange(199, 0, -2)) for own in tables]):
        counts.clear()
        found, wanted = feature_digests(gpu, pair[0]), feature_digests(host, pair[1])
        assert counts["down"] == 0 or sparse.issparse(pair[1].bins(slice(0)))
        assert_same_bits(gpu.to_host(found), wanted)
        assert_same_bits(feature_digests(host, pair[0]), wanted)


def test_digests_tell_subnormals_apart_but_not_zeros_or_nans(gpu):
    values = np.array([[0.0], [-0.0], [np.nan], [-np.nan], [TINY], [2 * TINY]], np.float32)
    found = gpu.to_host(row_digests(gpu, gpu.to_device(values)))
    assert_same_bits(found, row_digests(ReferenceBackend(), values))
    assert (found[:-1] == found[1:]).tolist() == [True, False, True, False, False]


def test_bins_on_the_host_go_up_once_for_a_blend_and_its_profile(monkeypatch):
    uploaded, upload = [], backend.upload_bins

    def spy(device, bins, *rest):
        uploaded.append(bins.shape[0])
        return upload(device, bins, *rest)

    monkeypatch.setattr(backend, "upload_bins", spy)
    monkeypatch.setattr("hedgerow._train.profiling.census._FEW_CELLS", 0)
    blend = [{}, {"subsample": 0.5}]
    hr.BoostingRegressor(backend="gpu", n_estimators=1, max_depth=1, blend=blend).fit(*tickets(300))
    assert uploaded == [300]

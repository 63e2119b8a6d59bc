"""Several ranks, in every layout, give the bytes of one CPU process."""

import pickle
from functools import partial

import numpy as np
import pytest

from backend_gpu.machines import on_shim
from backend_gpu.programs import (
    CLUSTER_CASES,
    FOREST,
    current_device,
    devices_used,
    fit_share,
    prepare_worker,
    show_devices,
    to_device,
)
from cluster_cases import CASES, FOREST_SPLITS, FORESTS, LAYOUTS, answers, own_rows
from hedgerow.interfaces import DataError
from hedgerow.testing import run_ranks
from hedgerow.testing.conformance.samples import assert_same_bits
from support import model_bytes


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_threads(name, by):
    found = run_ranks(3, lambda ranks: fit_share(CASES[name], ranks.rank, 3, by, ranks))
    assert found == [CASES[name].local_bytes(backend="cpu")] * 3


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize(
    "name", ["weights and masks", "one class on a rank", "two rows and columns"]
)
def test_threads_with_device_arrays(name, by):
    found = run_ranks(3, lambda ranks: fit_share(CASES[name], ranks.rank, 3, by, ranks, to_device))
    assert found == [CASES[name].local_bytes(backend="cpu")] * 3


@pytest.mark.parametrize("name", ["sparse", "weights and masks", "two rows and columns"])
def test_threads_gather_the_rows_of_a_forest(name):
    case = FORESTS[name].having(n_estimators=2)
    found = run_ranks(3, lambda ranks: fit_share(case, ranks.rank, 3, "broadcast", ranks))
    assert found == [case.local_bytes(backend="cpu")] * 3


def test_mpi(tmp_path):
    from comm_mpi.launching import PATIENCE, mpiexec

    with mpiexec(2, "-m", "backend_gpu.programs", tmp_path) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    for name in CLUSTER_CASES:
        found = [path.read_bytes() for path in tmp_path.glob(f"{name} *")]
        assert found == [CASES[name].local_bytes(backend="cpu")] * 4
    for rank in range(2):
        forests, found = pickle.loads((tmp_path / f"forests {rank}").read_bytes())
        assert forests == {by: model_bytes(FOREST.like_ranks(2, by)) for by in FOREST_SPLITS}
        np.testing.assert_equal(found, answers(FOREST.fit(), *own_rows(FOREST, rank)))


@pytest.fixture(scope="module")
def client():
    import dask

    from comm_dask.clusters import local_client

    # Stealing a task would make Dask move the user's bare chunk, which the stand-in refuses.
    no_stealing = dask.config.set({"distributed.scheduler.work-stealing": False})
    with no_stealing, local_client(2) as client, client.as_current():
        client.run(prepare_worker)
        yield client


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize("name", CLUSTER_CASES)
def test_dask(client, name, by):
    from comm_dask.clusters import dask_bytes

    case = CASES[name]
    assert dask_bytes(case, backend="gpu", data_split=by) == case.local_bytes(backend="cpu")


@pytest.fixture
def on_devices(client, cupy):
    from comm_dask.clusters import spread

    # Dask makes its own empty arrays of the chunks' type, which the stand-in cannot give it.
    library = np if on_shim() else cupy
    return lambda table: spread(table).map_blocks(
        to_device, meta=library.empty((0,) * table.ndim, table.dtype)
    )


@pytest.mark.parametrize("by", LAYOUTS)
def test_dask_arrays_of_device_chunks(on_devices, by):
    case = CASES["weights and masks"]
    found = case.fit(on_devices, on_devices, backend="gpu", data_split=by)
    wanted = case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    assert_same_bits(found.predict(on_devices(case.X)).compute(), wanted.predict(case.X))


def test_each_dask_worker_keeps_to_its_own_device(client, cupy, on_devices):
    case, workers = CASES["weights and masks"], sorted(client.nthreads())
    count = 2 if on_shim() else cupy.cuda.runtime.getDeviceCount()
    own = {worker: {at % count} for at, worker in enumerate(workers)}
    client.run(devices_used)

    model = case.fit(on_devices, on_devices, backend="gpu")
    assert client.run(devices_used) == own
    model.evaluate(on_devices(case.X), on_devices(case.y))
    assert client.run(devices_used) == own
    for worker in workers:
        client.compute(model.predict(on_devices(case.X)), workers=[worker]).result()
    assert client.run(devices_used) == own
    case.fit(on_devices, on_devices, backend="gpu", workers=workers[1:])
    assert client.run(devices_used) == own | {workers[0]: set()}
    for worker in workers:
        assert client.submit(current_device, workers=[worker], pure=False).result() == 0


@pytest.mark.parametrize(
    ("visible", "wanted"),
    [(("0,1", "1,0"), (0, 0)), (("1,0", "0,1"), (0, 0)), (("1,0", "1,0"), (0, 1))],
    ids=["dask-cuda", "dask-cuda, in the other order", "one list for all"],
)
def test_a_worker_that_is_shown_its_own_order_of_devices_takes_the_first(
    client, cupy, request, visible, wanted
):
    from comm_dask.clusters import spread

    case, workers = CASES["vector leaves"], sorted(client.nthreads())
    count = 2 if on_shim() else cupy.cuda.runtime.getDeviceCount()
    for worker, devices in zip(workers, visible, strict=True):
        before = client.run(show_devices, devices, workers=[worker])[worker]
        request.addfinalizer(partial(client.run, show_devices, before, workers=[worker]))
    own = {worker: {place % count} for worker, place in zip(workers, wanted, strict=True)}
    client.run(devices_used)

    model = case.fit(spread, spread, backend="gpu")
    assert client.run(devices_used) == own
    for worker in workers:
        client.compute(model.predict(spread(case.X)), workers=[worker]).result()
    assert client.run(devices_used) == own


def test_dask_joins_device_chunks_from_several_workers_to_predict(client, on_devices):
    import dask.array as da

    case, workers = CASES["vector leaves"], sorted(client.nthreads())
    model, X, margins = case.fit(backend="cpu"), case.X, case.y
    wanted = model.predict(X, base_margin=margins)
    parts = zip((X[:, :3], X[:, 3:], margins), (*workers, workers[0]), strict=True)
    *halves, lazy_margins = (
        client.persist(on_devices(part), workers=[worker]) for part, worker in parts
    )
    lazy = model.set_params(backend="gpu").predict(da.hstack(halves), base_margin=lazy_margins)
    assert_same_bits(lazy.compute(), wanted)


def test_the_cpu_back_end_refuses_dask_arrays_of_device_chunks(on_devices):
    with pytest.raises(DataError, match=r"on a device.*backend='gpu'"):
        CASES["weights and masks"].fit(on_devices, on_devices, backend="cpu")


@pytest.mark.parametrize("by", FOREST_SPLITS)
def test_dask_forests(on_devices, by):
    found = FOREST.fit(on_devices, on_devices, backend="gpu", data_split=by)
    assert model_bytes(found) == model_bytes(FOREST.like_ranks(2, by))


@pytest.mark.parametrize("by", ["broadcast", "local"])
def test_dask_sends_device_chunks_to_the_trees(on_devices, by):
    found = FOREST.fit(on_devices, on_devices, backend="gpu", data_split=by, gather_trees=False)
    wanted, X, y = FOREST.like_ranks(2, by), FOREST.X, FOREST.y
    assert_same_bits(found.predict_proba(on_devices(X)).compute(), wanted.predict_proba(X))
    np.testing.assert_equal(answers(found, to_device(X), y), answers(wanted, X, y))

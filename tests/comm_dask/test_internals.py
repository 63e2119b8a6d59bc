"""One test for each undocumented part of Dask that the plugin uses, named after its function."""

import asyncio
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from distributed import get_worker

from cluster_cases import CASES
from comm_dask.clusters import eventually, local_client, spread
from hedgerow_dask import internals


@pytest.fixture(scope="module")
def client():
    with local_client(2, processes=False, threads_per_worker=2, memory_limit="20 GiB") as client:
        yield client


def finished(task):
    eventually(task.done)
    return task


@pytest.fixture
def worker(client):
    return client.cluster.workers[0]


def on_loop(node, coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, internals.event_loop(node)).result(30)


def test_every_function_has_its_test():
    functions = inspect.getmembers(internals, inspect.isfunction)
    names = {name for name, own in functions if own.__module__ == internals.__name__}
    assert {name for name in names if f"test_{name}" not in globals()} == set()


def test_no_other_module_reaches_into_dask():
    private = r"\.scheduler\.\w+\(|\.(state|handlers|memory_manager|asyncio_loop|_meta|_adaptive)\b"
    private += r"|from distributed\.(utils|protocol|scheduler)"
    modules = set(Path(internals.__file__).parent.glob("*.py")) - {Path(internals.__file__)}
    assert [module.name for module in modules if re.search(private, module.read_text())] == []


def test_event_loop(client, worker):
    assert [on_loop(node, asyncio.sleep(0, "ran")) for node in (client, worker)] == ["ran"] * 2


def test_environment_values(client, worker, monkeypatch):
    monkeypatch.setenv("HEDGEROW_PROBE", "1,0")
    for asked in ([], [client.cluster.workers[1].address]):
        found = on_loop(worker, internals.environment_values(worker, asked, "HEDGEROW_PROBE"))
        assert found == dict.fromkeys(asked, "1,0")


def test_no_rows():
    assert internals.no_rows(spread(CASES["categories"].X)).shape == (0, 5)


def test_heartbeat_seconds():
    assert 0 < internals.heartbeat_seconds(2) < internals.heartbeat_seconds(1000) < 60


def test_adaptive_scaler():
    with local_client(0) as client:
        assert internals.adaptive_scaler(client) is None
        scaler = client.cluster.adapt(minimum=0, maximum=2)
        assert internals.adaptive_scaler(client) is scaler
        assert (scaler.minimum, scaler.maximum) == (0, 2)


def test_worker_states(client, worker):
    state = on_loop(client, internals.worker_states(client))[worker.address]
    assert (state["name"], state["status"], state["host"]) == (0, "running", "127.0.0.1")
    assert state["last_seen"] > 0


def test_worker_addresses(client, worker):
    assert on_loop(worker, internals.worker_addresses(worker)) == set(client.nthreads())


def test_is_in_memory(client):
    task = finished(client.submit(abs, -1, key="held"))
    assert on_loop(client, internals.is_in_memory(client, "held"))
    task.release()
    eventually(lambda: not on_loop(client, internals.is_in_memory(client, "held")))


def test_unpin(client):
    task = client.submit(abs, -2, workers=["nobody"])
    eventually(lambda: task.key in client.cluster.scheduler.tasks)
    on_loop(client, internals.unpin(client, [task.key]))
    assert not client.cluster.scheduler.tasks[task.key].worker_restrictions


def test_serve(client, worker):
    internals.serve(worker, "shout", lambda content: asyncio.sleep(0, content.upper()))
    assert on_loop(client, internals.request(client, worker.address, "shout", b"a")) == b"A"


def test_request(client, worker):
    internals.serve(worker, "hang up", lambda content: worker.rpc("no such scheme://").ping())
    assert on_loop(client, internals.request(client, worker.address, "hang up", b"")) is None


@pytest.mark.parametrize("is_client", [True, False])
def test_call_actor(client, worker, is_client):
    actor = finished(client.submit(list, "ab", actor=True, workers=[worker.address], pure=False))
    node, at = client if is_client else client.cluster.workers[1], (worker.address, actor.key)
    found, missing = (
        on_loop(node, internals.call_actor(node, *at, "index", letter, is_client=is_client))
        for letter in "bc"
    )
    assert found == (1, None)
    assert isinstance(missing[1], ValueError)


def test_is_wanted(client):
    def ask():
        own = get_worker()
        return [internals.is_wanted(own, key) for key in (own.get_current_task(), "another")]

    assert client.submit(ask).result() == [True, False]


def test_thread_count(worker):
    assert internals.thread_count(worker) == 2


def test_memory_limit(worker):
    assert 0 < internals.memory_limit(worker) <= 20 * 2**30


def test_spillable_bytes(client, worker):
    _held = finished(client.submit(np.ones, 10**5, workers=[worker.address], pure=False))
    assert internals.spillable_bytes(worker) >= 8 * 10**5


def test_spill_one(client, worker):
    async def spill_all():
        while internals.spillable_bytes(worker):
            assert internals.spill_one(worker)

    held = finished(client.submit(np.ones, 10**5, workers=[worker.address], pure=False))
    on_loop(worker, spill_all())
    assert held.key in worker.data.slow

"""The links between ranks: their calls, who is admitted, and what they take from the worker."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from distributed import Security

from cluster_cases import CASES, LAYOUTS
from comm_dask.clusters import dask_bytes, local_client
from hedgerow._params.execution import open_backend
from hedgerow.interfaces import CommunicationError
from hedgerow.interfaces.cluster import MeshCollective, NetworkConfig, PeerLinks, TransferLoop
from hedgerow.testing import CollectiveSuite
from hedgerow_dask.rank import network_of

CASE = CASES["vector leaves"]


def network(scheme="tcp", security=None, listen="127.0.0.1:1", contact="127.0.0.1:1"):
    security = security or (Security.temporary() if scheme == "tls" else Security())
    worker = SimpleNamespace(
        address=f"{scheme}://{contact}",
        listen_address=f"{scheme}://{listen}",
        security=security,
        connection_args=security.get_connection_args("worker"),
    )
    return network_of(worker)


def on_mesh(networks, function, secrets=None, before=lambda peers: None, timeout=60):
    """The futures of ``function(mesh)`` on a thread for each network."""
    links = [PeerLinks(own, f"worker {rank}") for rank, own in enumerate(networks)]
    peers = [own.own for own in links]
    before(peers)

    def run(rank):
        try:
            secret = secrets[rank] if secrets else b"secret"
            return function(MeshCollective(links[rank], rank, peers, secret, TransferLoop(timeout)))
        finally:
            links[rank].close()

    with ThreadPoolExecutor(len(links)) as threads:
        return [threads.submit(run, rank) for rank in range(len(links))]


class TestConformance(CollectiveSuite):
    @pytest.fixture(params=[("tcp", 1), ("tcp", 2), ("tcp", 5), ("tls", 3)], ids=str)
    def on_ranks(self, request):
        scheme, size = request.param
        networks = [network(scheme)] * size
        return lambda function: [future.result() for future in on_mesh(networks, function)]


@pytest.mark.parametrize(("size", "n_links"), [(2, 1), (5, 4), (16, 7), (33, 12)])
def test_links_grow_with_the_logarithm_of_the_ranks(size, n_links):
    futures = on_mesh([network()] * size, lambda m: (len(m._sockets), m.allreduce(np.ones(1, int))))
    assert [future.result() for future in futures] == [(n_links, size)] * size


def test_ranks_know_that_they_share_a_machine():
    futures = on_mesh([network()] * 3, lambda ranks: ranks.local_size)
    assert [future.result() for future in futures] == [3, 3, 3]


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_strangers_neither_join_nor_hold_up_a_job(scheme):
    def call(peers):
        for content in (b"", b"short", b"x" * 32, b"y" * 1000):
            link = strangers.enter_context(socket.create_connection((peers[0].host, peers[0].port)))
            link.sendall(content)

    with ExitStack() as strangers:
        futures = on_mesh([network(scheme)] * 2, lambda m: m.allgather_objects(m.rank), before=call)
    assert [future.result() for future in futures] == [[0, 1]] * 2


@pytest.mark.parametrize("fault", ["secret", "certificate", "no TLS"])
def test_a_rank_of_another_job_or_cluster_is_refused(fault):
    first = network("tls")
    second = {"secret": first, "certificate": network("tls"), "no TLS": network()}[fault]
    secrets = [b"one", b"other"] if fault == "secret" else None
    futures = on_mesh([first, second], lambda m: m.allgather_objects(0), secrets, timeout=0.3)
    assert all(isinstance(future.exception(), CommunicationError) for future in futures)


def test_a_linked_rank_no_longer_listens():
    def listening(ranks):
        ranks.allgather_objects(None)
        ports = {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}
        return ports & {peer.port for peer in peers}

    peers = []
    futures = on_mesh([network()] * 3, listening, before=peers.extend)
    assert [future.result() for future in futures] == [set()] * 3


def test_ranks_that_are_out_of_step_say_so():
    futures = on_mesh([network()] * 2, lambda m: m.allreduce(np.zeros(2 + m.rank, np.int64)))
    assert all("out of step" in str(future.exception()) for future in futures)


def test_an_abort_releases_the_others():
    def work(ranks):
        return ranks.abort(KeyError()) if ranks.rank else ranks.allgather_objects(0)

    assert "link to worker 1 failed" in str(on_mesh([network()] * 2, work)[0].exception())


def test_the_hosts_and_encryption_are_the_workers():
    found = network("ws", listen="127.0.0.2:1", contact="127.0.0.3:2")
    assert found == NetworkConfig("127.0.0.2", "127.0.0.3")
    assert network("wss", Security.temporary()).server_tls.verify_mode == ssl.CERT_REQUIRED
    assert network("inproc", contact="127.0.0.9/1/1") == NetworkConfig("127.0.0.1", "127.0.0.1")


def test_training_under_tls_with_the_workers_thread_count(monkeypatch):
    def inspect(name, n_jobs, ranks):
        if ranks.size > 1:
            seen.update((type(link), n_jobs) for link in ranks._sockets.values())
        return open_backend(name, n_jobs, ranks)

    seen = set()
    monkeypatch.setattr("hedgerow._train.fit.open_backend", inspect)
    options = {"security": Security.temporary(), "protocol": "tls://", "threads_per_worker": 3}
    with local_client(2, processes=False, **options) as client, client.as_current():
        for by in LAYOUTS:
            assert dask_bytes(CASE, data_split=by) == CASE.local_bytes()
    assert seen == {(ssl.SSLSocket, 3)}


def test_an_in_process_cluster_trains(monkeypatch):
    # Dask would look for a route to a public address, to name its in-process links.
    monkeypatch.setattr("distributed.comm.inproc.global_manager._ip", "127.0.0.1")
    # It takes no host, so the workers' HTTP servers must be told of loopback.
    options = {"host": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        local_client(2, processes=False, protocol="inproc://", **options) as client,
        client.as_current(),
    ):
        servers = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"]
        assert set(servers) == {"127.0.0.1"}
        assert dask_bytes(CASE) == CASE.local_bytes()

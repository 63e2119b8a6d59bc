"""Four hosts, as network namespaces. Set HEDGEROW_HOSTS to run it, as `make matrix` does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def train_and_cut_a_host_off():
    from cluster_cases import CASES, LAYOUTS
    from comm_dask.clusters import dask_bytes
    from hosts import address_of, dask_on_hosts

    def cut_off(progress):
        heard.append(progress.iteration)
        if progress.iteration == 3:
            router.cut_off(2)

    case, heard = CASES["categories"].having(n_estimators=8), []
    with dask_on_hosts(4, worker_ttl="15s") as (client, router):
        assert len({own["host"] for own in client.scheduler_info(-1)["workers"].values()}) == 4
        router.delay.value = 0.001
        for by in LAYOUTS:
            assert dask_bytes(case, data_split=by) == case.local_bytes()
        assert dask_bytes(case, callbacks=[cut_off]) == case.local_bytes()
        assert heard == list(range(8))
        left = {own["host"] for own in client.scheduler_info(-1)["workers"].values()}
        assert left == {address_of(host) for host in (1, 3, 4)}


@pytest.mark.skipif(not os.environ.get("HEDGEROW_HOSTS"), reason="HEDGEROW_HOSTS is not set")
def test_four_hosts_give_the_local_bytes_although_one_is_cut_off(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    hosts = pytest.importorskip("hosts")
    if not hosts.is_possible():
        pytest.skip("this user may not make network namespaces with TUN devices")
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("tests", "benchmarks"))
    result = subprocess.run(
        [*hosts.PRIVATE_NETWORK, sys.executable, __file__],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"10\.77\.0\.3:.* Training goes on from round [34]", result.stderr)


if __name__ == "__main__":
    train_and_cut_a_host_off()

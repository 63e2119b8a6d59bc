from cluster_cases import CASES
from comm_dask.clusters import dask_bytes


def test_a_fit_inside_a_task_frees_the_thread_that_its_rank_needs(client):
    case = CASES["vector leaves"]
    assert client.submit(dask_bytes, case, pure=False).result(timeout=120) == case.local_bytes()

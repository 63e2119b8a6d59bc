import pytest


@pytest.fixture(scope="session")
def three_workers():
    from comm_dask.clusters import local_client

    with local_client(3) as client:
        yield client


@pytest.fixture
def client(three_workers):
    """The current client, of three worker processes. A nanny replaces any that a test kills."""
    three_workers.wait_for_workers(3, timeout=120)
    with three_workers.as_current():
        yield three_workers

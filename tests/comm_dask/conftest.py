import signal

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


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)

import pytest

devices = pytest.importorskip("hedgerow_dask.devices")


@pytest.mark.parametrize(
    "form", ["tcp://10.0.0.{}:{}", "tls://[fd00::{}]:{}", "inproc://10.0.0.{}/77/{}"]
)
def test_the_workers_of_each_machine_are_numbered_from_zero(form):
    workers = [form.format(*place) for place in ((1, 9), (11, 5), (1, 3), (11, 7), (2, 9), (1, 4))]
    positions = [len(devices.earlier_neighbours(worker, workers)) for worker in workers]
    assert positions == [2, 0, 0, 1, 0, 1]

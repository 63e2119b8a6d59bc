"""What the core calls when `X` is a Dask collection."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from distributed import Client, get_client

from hedgerow.interfaces import (
    CommunicationError,
    ForScheduler,
    Launcher,
    Oversight,
    ParameterError,
)

from .inputs import Inputs
from .job import Job
from .prediction import predict_lazily


class DaskLauncher(Launcher):
    def fit(
        self, estimator: Any, X: Any, y: Any, arguments: Mapping[str, Any], oversight: Oversight
    ) -> Any:
        table, address = (X.table, X.address) if isinstance(X, ForScheduler) else (X, None)
        inputs = Inputs.of({"X": table, "y": y, **arguments})
        with _client(address, estimator.timeout) as client:
            return Job(client, estimator, inputs, oversight).run()

    def predict(self, estimator: Any, method: str, X: Any, arguments: Mapping[str, Any]) -> Any:
        return predict_lazily(estimator, method, X, arguments)


@contextmanager
def _client(address: str | None, timeout: float | None) -> Iterator[Any]:
    if address is None:
        yield _current_client()
        return
    options = {} if timeout is None else {"timeout": timeout}
    try:
        client = Client(address, set_as_default=False, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise CommunicationError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with client:
        yield client


def _current_client() -> Any:
    try:
        client = get_client()
    except ValueError:
        raise ParameterError(
            "X is a Dask collection, but there is no Dask client. Create a `distributed.Client` "
            "first, or call .compute() on the data to train in this process."
        ) from None
    if client.asynchronous:
        raise ParameterError("fit blocks, so it needs a Client that is not asynchronous.")
    return client

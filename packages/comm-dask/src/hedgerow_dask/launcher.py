"""The launcher that the core calls to fit and predict when `X` is a Dask collection."""

from asyncio import CancelledError
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from distributed import Client, get_client, get_worker, worker_client
from distributed.comm.core import CommClosedError

from hedgerow.interfaces import (
    Assignment,
    CommunicationError,
    FitObservers,
    ForScheduler,
    Launcher,
    Outcomes,
    ParameterError,
    Parts,
)
from hedgerow.interfaces.cluster import FitInputs

from .actors import WorkerParts
from .coordinator import DaskCoordinator
from .monitor import closed_client_error
from .prediction import predict_lazily
from .roster import holding_workers


class DaskLauncher(Launcher):
    def fit(
        self, assignment: Assignment, arguments: Mapping[str, Any], observers: FitObservers
    ) -> Outcomes:
        X = arguments["X"]
        table, address = (X.table, X.address) if isinstance(X, ForScheduler) else (X, None)
        inputs = FitInputs.of({**arguments, "X": table})
        with (
            _client(address, assignment.timeout) as client,
            _naming_a_closed_client(client),
            holding_workers(client, assignment.min_workers),
        ):
            outcomes = DaskCoordinator(client, assignment, inputs, observers).fit()
        # Closing a temporary client releases the per-row output that was left on the workers.
        return outcomes if address is None else replace(outcomes, rows=None)

    def predict(
        self,
        estimator: Any,
        method: str,
        X: Any,
        arguments: Mapping[str, Any],
        parts: Parts | None = None,
    ) -> Any:
        lease = parts.lease if isinstance(parts, WorkerParts) else None
        return predict_lazily(estimator, method, X, arguments, lease)


@contextmanager
def _client(address: str | None, timeout: float | None) -> Iterator[Any]:
    """Yield a temporary client of the scheduler at `address`, or else the current client."""
    if address is None:
        # A task that waits for other tasks must give up its thread, which they may need.
        with worker_client() if _is_in_task() else nullcontext(_current_client()) as client:
            yield client
        return
    options = {} if timeout is None else {"timeout": timeout}
    try:
        client = Client(address, set_as_default=False, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise CommunicationError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with client:
        yield client


@contextmanager
def _naming_a_closed_client(client: Any) -> Iterator[None]:
    """Turn the various errors of a client that closes in the middle of a call into one."""
    try:
        yield
    except (Exception, CancelledError) as error:
        if client.status != "running" or isinstance(error, CommClosedError):
            raise closed_client_error() from error
        raise


def _is_in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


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

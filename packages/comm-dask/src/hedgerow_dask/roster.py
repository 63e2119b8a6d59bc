"""Which of a cluster's workers a fit may use, and waiting until there are enough of them."""

import logging
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final
from weakref import WeakKeyDictionary

from hedgerow.interfaces import CommunicationError, ParameterError

from . import internals
from .monitor import SECONDS_BETWEEN_WORKER_CHECKS, ClusterMonitor, names_of

logger: Final = logging.getLogger("hedgerow.dask")

_SECONDS_BEFORE_SAYING_SO: Final = 10.0

#: For each adaptive cluster: its own minimum, and then the `min_workers` of each running fit.
_demands: WeakKeyDictionary[Any, list[int]] = WeakKeyDictionary()
_lock = threading.Lock()


@contextmanager
def holding_workers(client: Any, count: int | None) -> Iterator[None]:
    """Keep an adaptive cluster at `count` workers or more. It would start none for an idle fit."""
    if count is None or (scaler := internals.adaptive_scaler(client)) is None:
        yield
        return
    if count > scaler.maximum:
        raise ParameterError(
            f"min_workers is {count}, but the cluster adapts with maximum={scaler.maximum}."
        )
    with _lock:
        demands = _demands.setdefault(scaler, [scaler.minimum])
        demands.append(count)
        scaler.minimum = max(demands)
    try:
        yield
    finally:
        with _lock:
            del demands[demands.index(count, 1)]
            scaler.minimum = max(demands)
            if len(demands) == 1:
                del _demands[scaler]


def wait_for_workers(monitor: ClusterMonitor, count: int | None) -> None:
    """Wait for `count` running workers. With none asked for, all that are named must be there."""
    if count is None:
        known = {name for own in monitor.survey().items() for name in names_of(*own)}
        if unknown := [name for name in monitor.named or () if name not in known]:
            raise ParameterError(
                f"workers names {unknown[0]!r}, which is not the name, address or host of any "
                "worker of this cluster. If it is still starting, set min_workers to wait."
            )
        return
    start, has_said_so = time.monotonic(), False
    while (found := len(monitor.usable(monitor.survey()))) < count:
        waited = time.monotonic() - start
        if monitor.timeout and waited > monitor.timeout:
            raise CommunicationError(
                f"min_workers is {count}, and after timeout={monitor.timeout:g} seconds the "
                f"cluster has {found} that the fit may use.{monitor.about_paused_workers()}"
            )
        if waited > _SECONDS_BEFORE_SAYING_SO and not has_said_so:
            logger.warning("Waiting for min_workers=%d. The cluster has %d.", count, found)
            has_said_so = True
        time.sleep(SECONDS_BETWEEN_WORKER_CHECKS / 5)


def warn_if_more_may_come(client: Any, n_workers: int) -> None:
    """Warn if more workers may still come. Another process's cluster cannot be asked."""
    scaler = internals.adaptive_scaler(client)
    if n_workers < scaler.maximum if scaler else n_workers == 1 and client.cluster is None:
        warnings.warn(
            f"The fit runs on the {n_workers} of the cluster's workers that had started, and will "
            "not use later ones. Set min_workers to the number that it should wait for.",
            stacklevel=2,
        )

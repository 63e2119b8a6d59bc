"""Checkpoint storage: where a fit saves its progress, so that another fit can resume it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self


class Journal(ABC):
    """A store for ``checkpoint=``. A path gives one backed by a file; a launcher has its own."""

    @abstractmethod
    def recall(self) -> bytes | None:
        """Return the snapshot to resume from, if there is one. Only rank 0 is asked."""

    def recalls_this_run(self) -> bool:
        """Return whether the same call of `fit` took that snapshot, as after a lost worker.

        The user's functions cannot have been edited since, so no round is repeated to check them.
        """
        return False

    @abstractmethod
    def record(self, rounds: int, snapshot: Callable[[], bytes], *, final: bool) -> None:
        """Take note that this fit has finished `rounds` rounds. Every rank calls it after each.

        `snapshot` serialises that state. It takes time in proportion to the model, and may be
        called later, from any thread, or never. A `final` snapshot must be kept. A second one
        follows it if the model learns more after its last round, as when it is calibrated.
        """

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Its owner reads it after the fit, so scikit-learn's `clone` must share it.
        return self

"""The failures that a fit's coordinator tells apart."""

from ..errors import CommunicationError


class RankLostError(CommunicationError):
    """A rank died or was stopped. The fit is retried, unless a rank reports another cause."""


class RankStoppedError(RankLostError):
    """A rank has stopped, and another error says why."""


class SilenceError(CommunicationError):
    """Nothing came from some workers within the timeout."""

    @classmethod
    def of(cls, workers: list[str], timeout: float | None) -> "SilenceError":
        return cls(
            f"Nothing came from {', '.join(sorted(workers))} for timeout={timeout:g} seconds. "
            "A worker is frozen, cut off, or far slower than the others."
        )

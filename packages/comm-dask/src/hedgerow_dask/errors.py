"""The failure that a fit recovers from."""

from hedgerow.interfaces import CommunicationError


class RankLostError(CommunicationError):
    """A rank died or was stopped. The fit is retried, unless a rank reports another cause."""

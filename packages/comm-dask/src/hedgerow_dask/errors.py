"""The failure that a fit recovers from."""

from hedgerow.interfaces import CommunicationError


class RankLostError(CommunicationError):
    """A rank has gone, or was told to stop. Unless another rank knows why, the fit starts again."""

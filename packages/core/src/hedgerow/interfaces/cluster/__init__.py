"""What launchers share: TCP links between ranks, and the loop of attempts that survives a loss.

A launcher subclasses `FitCoordinator` and `RankGroup` for the caller's process, and `RankRunner`
for the workers. This package needs the libraries of the extra ``hedgerow[cluster]``.
"""

from .coordinator import FitCoordinator, RankGroup, original_error
from .direct_calls import DirectGroup, run_for_direct_group
from .errors import RankLostError, RankStoppedError, SilenceError
from .inputs import FitInputs
from .links import NetworkConfig, PeerAddress, PeerLinks, address_towards
from .mesh import MeshCollective
from .rank import HaltReport, RankConfig, RankRunner
from .transfers import TransferLoop

__all__ = [
    "DirectGroup",
    "FitCoordinator",
    "FitInputs",
    "HaltReport",
    "MeshCollective",
    "NetworkConfig",
    "PeerAddress",
    "PeerLinks",
    "RankConfig",
    "RankGroup",
    "RankLostError",
    "RankRunner",
    "RankStoppedError",
    "SilenceError",
    "TransferLoop",
    "address_towards",
    "original_error",
    "run_for_direct_group",
]

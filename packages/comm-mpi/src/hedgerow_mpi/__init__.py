"""Hedgerow's MPI communicator. Importing it does not start MPI."""

from .collective import MPICollective

__all__ = ["MPICollective"]

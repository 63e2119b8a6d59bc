"""Tools for testing Hedgerow, its plugins, and programs that train on several ranks."""

from .ranks import run_ranks

__all__ = ["run_ranks"]

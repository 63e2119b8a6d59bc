"""Ranks on threads, for tests."""

from hedgerow._distributed.thread_ranks import run_ranks

__all__ = ["run_ranks"]

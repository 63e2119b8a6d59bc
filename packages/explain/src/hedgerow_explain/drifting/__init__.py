"""Checking later rows against the counts that a model keeps of its training rows."""

from .check import drift

__all__ = ["drift"]

"""Choosing the parameters that are "auto", by short pilot fits on folds of the training rows."""

from .settings import choose_settings

__all__ = ["choose_settings"]

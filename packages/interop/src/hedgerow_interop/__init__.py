"""Exporting models to other libraries, and taking in their models and settings."""

from hedgerow._params.foreign import translate

from .exporting import export
from .importing import from_xgboost

__all__ = ["export", "from_xgboost", "translate"]

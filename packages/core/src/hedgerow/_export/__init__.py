"""Models in other libraries' formats."""

from .exporting import export
from .xgboost import read_xgboost

__all__ = ["export", "read_xgboost"]

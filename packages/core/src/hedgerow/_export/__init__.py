"""Exporting models to XGBoost and ONNX, and importing them from XGBoost."""

from .exporting import export
from .xgboost import read_xgboost

__all__ = ["export", "read_xgboost"]

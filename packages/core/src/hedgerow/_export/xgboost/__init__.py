"""XGBoost's model format, in both directions."""

from .reading import read_xgboost
from .writing import to_xgboost

__all__ = ["read_xgboost", "to_xgboost"]

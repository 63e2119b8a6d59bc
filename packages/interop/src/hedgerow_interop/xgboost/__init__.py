"""Reading and writing XGBoost's model format."""

from .reading import read_xgboost
from .writing import to_xgboost

__all__ = ["read_xgboost", "to_xgboost"]

"""The built-in objectives and metrics, and adapters for users' own."""

from .average import Average
from .custom import CallableMetric, CallableObjective, callable_name
from .losses import quantile_levels

__all__ = ["Average", "CallableMetric", "CallableObjective", "callable_name", "quantile_levels"]

"""The built-in objectives and metrics, and adapters for users' own."""

from .custom import CallableMetric, CallableObjective, callable_name
from .losses import quantile_levels

__all__ = ["CallableMetric", "CallableObjective", "callable_name", "quantile_levels"]

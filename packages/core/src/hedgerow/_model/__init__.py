"""A fitted model, its predictions and its file."""

from .file import read_model, write_model
from .fitted import Curves, FittedModel, TargetScaling, map_curves
from .prediction import initial_margins, predictions_from, unscaled

__all__ = [
    "Curves",
    "FittedModel",
    "TargetScaling",
    "initial_margins",
    "map_curves",
    "predictions_from",
    "read_model",
    "unscaled",
    "write_model",
]

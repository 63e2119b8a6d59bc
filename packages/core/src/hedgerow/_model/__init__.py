"""A fitted model, its predictions and its file."""

from .access import model_of
from .fitted import OUT_OF_BAG, Curves, FittedModel, TargetScaling, map_curves
from .importances import feature_importances, target_importances
from .model import Model
from .prediction import (
    by_output,
    contiguous,
    in_turn,
    initial_margins,
    mean_votes,
    predictions_from,
    unscaled,
)
from .predictor import ModelPredictor
from .soundness import check_model
from .validation import Validation

__all__ = [
    "OUT_OF_BAG",
    "Curves",
    "FittedModel",
    "Model",
    "ModelPredictor",
    "TargetScaling",
    "Validation",
    "by_output",
    "check_model",
    "contiguous",
    "feature_importances",
    "in_turn",
    "initial_margins",
    "map_curves",
    "mean_votes",
    "model_of",
    "predictions_from",
    "target_importances",
    "unscaled",
]

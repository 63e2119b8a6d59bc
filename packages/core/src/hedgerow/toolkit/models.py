"""The parts of a `hedgerow.Model`, for packages that read, explain or convert one."""

from hedgerow._data import Feature, Schema, Targets
from hedgerow._model import TargetScaling, Validation, model_of

__all__ = ["Feature", "Schema", "TargetScaling", "Targets", "Validation", "model_of"]

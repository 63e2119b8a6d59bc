"""Short fits on folds of the training rows, which choose the parameters that are "auto"."""

from .choosing import choose_settings
from .noise import choose_noise
from .sample import Problem

__all__ = ["Problem", "choose_noise", "choose_settings"]

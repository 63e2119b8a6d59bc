"""Choosing and learning a model's derived features, and adding them to a fit's rows."""

from .combining import with_combinations, with_known_combinations, with_listed_combinations
from .step import with_derived_features

__all__ = [
    "with_combinations",
    "with_derived_features",
    "with_known_combinations",
    "with_listed_combinations",
]

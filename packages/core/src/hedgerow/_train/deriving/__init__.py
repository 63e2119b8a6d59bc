"""Choosing and learning a model's derived features, and adding them to a fit's rows."""

from .step import with_derived_features

__all__ = ["with_derived_features"]

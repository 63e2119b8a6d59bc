"""The one way in which rows are held out, for choosing settings and for scores."""

from .splitter import LEAST_QUERIES, Folds, Splitter, sample_of

__all__ = ["LEAST_QUERIES", "Folds", "Splitter", "sample_of"]

"""The built-in losses and their parts, for a package that supplies variants of them."""

from hedgerow._objectives.hosted import column_on_host, lanes_of
from hedgerow._objectives.losses import (
    AbsoluteError,
    Logistic,
    LogisticRegression,
    Quantile,
    Softmax,
    SquaredError,
)
from hedgerow._objectives.queries import Queries
from hedgerow._objectives.ranking import LambdaGain, PairOrder

__all__ = [
    "AbsoluteError",
    "LambdaGain",
    "Logistic",
    "LogisticRegression",
    "PairOrder",
    "Quantile",
    "Queries",
    "Softmax",
    "SquaredError",
    "column_on_host",
    "lanes_of",
]

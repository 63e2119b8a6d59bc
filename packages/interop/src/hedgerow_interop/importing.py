"""From another library's model file to a fitted estimator."""

import os
from typing import Any

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit.models import estimator_of

from .xgboost.reading import read_xgboost


def from_xgboost(path: str | os.PathLike[str]) -> Any:
    """Return a fitted estimator from the JSON or UBJSON that XGBoost's ``save_model`` wrote.

    It predicts as XGBoost does: features are rounded to float32, and an absent sparse entry is
    missing. `docs/from-xgboost.md` has the details. XGBoost need not be installed.
    """
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(
            f"from_xgboost takes the path of a file from save_model, not a {type(path).__name__}."
        )
    with open(path, "rb") as file:
        return estimator_of(read_xgboost(file.read(), os.fspath(path)))

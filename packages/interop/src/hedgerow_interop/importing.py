"""From another library's model file to a fitted estimator."""

import os
from typing import Any

from hedgerow._params.checking import storable
from hedgerow.interfaces import ParameterError

from .xgboost.reading import read_xgboost


def from_xgboost(path: str | os.PathLike[str]) -> Any:
    """A fitted estimator from a file that XGBoost's ``save_model`` wrote, as JSON or UBJSON.

    It predicts as XGBoost does: features are rounded to float32, and an absent sparse entry is
    missing. `docs/from-xgboost.md` has the details. XGBoost need not be installed.
    """
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(
            f"from_xgboost takes the path of a file from save_model, not a {type(path).__name__}."
        )
    from hedgerow._estimators import BoostingRegressor
    from hedgerow._estimators.loading import _estimator_of

    defaults = storable(BoostingRegressor(multi_strategy="multi_output_tree").get_params())
    with open(path, "rb") as file:
        model = read_xgboost(file.read(), os.fspath(path), defaults)
    return _estimator_of(model, path, "has a setting that Hedgerow cannot import")

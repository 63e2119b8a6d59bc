"""The categories that a frame's types declare, whether or not a row holds them.

They never enter a model. But XGBoost refuses a frame that declares a category it does not know, or
that holds whole numbers in another width, so an export needs them.
"""

from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from hedgerow.interfaces import HostArray


def declared_categories(X: Any) -> dict[str, HostArray]:
    """Declared categories by column name: integers in their own dtype, any others as objects."""
    if libraries.is_polars_dataframe(X):
        enum = libraries.get_polars().Enum
        return {
            name: np.array(dtype.categories.to_list(), object)
            for name, dtype in zip(X.columns, X.dtypes, strict=True)
            if isinstance(dtype, enum)
        }
    if not (libraries.is_pandas_dataframe(X) or libraries.is_dask_dataframe(X)):
        return {}
    return {
        str(name): np.array(
            dtype.categories, None if dtype.categories.dtype.kind in "iu" else object
        )
        for name, dtype in zip(X.columns.tolist(), X.dtypes.tolist(), strict=True)
        if getattr(dtype, "categories", None) is not None
    }

"""From another library's model file to a fitted estimator."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from narwhals.dependencies import is_pandas_dataframe

from hedgerow import Model
from hedgerow.interfaces import DataError, ModelFileError, ParameterError
from hedgerow.toolkit.models import TELLING_BYTES, check_model, estimator_of, refuse_other_files

from .lightgbm.reading import read_lightgbm
from .xgboost.reading import read_xgboost

#: A file is read whole, and parsing takes several times its size in memory.
_MOST_BYTES: Final = 2**32


def from_xgboost(path: str | os.PathLike[str]) -> Any:
    """Return a fitted estimator from the JSON or UBJSON that XGBoost's ``save_model`` wrote.

    It predicts as XGBoost does: features are rounded to float32, and an absent sparse entry is
    missing. `docs/from-xgboost.md` has the details. XGBoost need not be installed.
    """
    return _imported(path, "XGBoost", read_xgboost)


def from_lightgbm(path: str | os.PathLike[str], *, like: Any = None) -> Any:
    """Return a fitted estimator from the text file that LightGBM's ``save_model`` wrote.

    It predicts as LightGBM does. `docs/from-lightgbm.md` has the details. LightGBM need not be
    installed.

    `like` is a pandas frame with the columns and types of training, and needs no rows. It gives the
    model the columns' own names, where LightGBM wrote underscores for spaces, and tells which
    columns were categories. An error asks for it if the file and the data leave that in doubt.
    """
    if like is not None and not is_pandas_dataframe(like):
        raise ParameterError(f"like takes a pandas frame, not a {type(like).__name__}.")
    return _imported(path, "LightGBM", partial(read_lightgbm, like=like))


def _imported(path: Any, library: str, read: Callable[[bytes], Model]) -> Any:
    """Return the estimator in a library's file, checked so that no kernel reads out of bounds."""
    is_text = isinstance(path, str) and "\n" in path
    if is_text or not isinstance(path, str | os.PathLike):
        given = "a model's text" if is_text else f"a {type(path).__name__}"
        raise ParameterError(
            f"from_{library.lower()} takes the path of a file from save_model, not {given}."
        )
    name = os.fspath(path)
    try:
        model = read(_content(name, library))
        check_model(model)
    except (ModelFileError, DataError):
        raise
    except ParameterError as error:
        raise ModelFileError(
            f"{name} has a setting that Hedgerow cannot import: {error}"
        ) from error
    except ValueError as error:
        raise ModelFileError(f"{name} is not a whole {library} model: {error}.") from error
    except NotImplementedError as error:
        raise ModelFileError(f"{name} has {error}, which Hedgerow cannot import.") from error
    return estimator_of(model)


def _content(path: str, library: str) -> bytes:
    with open(path, "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > _MOST_BYTES:
            raise NotImplementedError(f"{size:,} bytes, over the limit of {_MOST_BYTES >> 30} GiB")
        refuse_other_files(start := file.read(TELLING_BYTES), library)
        return start + file.read()

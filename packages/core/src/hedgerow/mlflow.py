"""An MLflow flavour that stores the model file and no pickle. `docs/mlflow.md` has the details."""

from typing import TYPE_CHECKING, Final

from ._companions import function_of

__all__ = ["load_model", "log_model", "save_model"]

if TYPE_CHECKING:
    from hedgerow_interop.mlflow.flavour import load_model, log_model, save_model
else:
    _HOME: Final = "hedgerow_interop.mlflow.flavour"
    load_model, log_model, save_model = (function_of(_HOME, name, __name__) for name in __all__)
    # MLflow looks for this name in the module that a saved model names.
    _load_pyfunc = function_of(_HOME, "load_pyfunc", __name__)

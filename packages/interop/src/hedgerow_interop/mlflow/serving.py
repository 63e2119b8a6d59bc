"""A model's signature, and its answers to MLflow's `pyfunc`."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import DataError, ParameterError


@dataclass(frozen=True)
class ServedModel:
    """A model with the `predict` that `pyfunc` calls."""

    model: Model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Return an array with the result of the method that `params` name, for each row."""
        try:
            return self._answer(data, params or {})
        except (DataError, ParameterError) as error:
            # Of any other kind of error, MLflow's server tells the client only the class.
            refusal = import_module("mlflow.exceptions").MlflowException.invalid_parameter_value
            raise refusal(str(error)) from error

    def _answer(self, data: Any, params: Mapping[str, Any]) -> Any:
        model = self.model
        predict = getattr(model, _checked(model, params.get("predict_method", "predict")))
        margins = _margin_columns(model) or None
        if params.get("return_std"):
            return np.stack(model.predict(data, return_std=True, base_margin=margins), axis=-1)
        return predict(data, base_margin=margins)

    def get_raw_model(self) -> Model:
        """Return the model, for `pyfunc`'s method of this name."""
        return self.model


def signature_of(model: Model, method: str, example: Any) -> Any:
    """Return the `ModelSignature` of a model that answers with this method by default."""
    types, models = import_module("mlflow.types.schema"), import_module("mlflow.models")
    schema, margins = model.schema, _margin_columns(model)
    if schema.names or margins:
        # Any other type would refuse frames that the model takes: MLflow's double refuses int64,
        # its string a category, and its datetime a time zone. The model checks the kinds itself.
        names = [*(schema.names or map(str, range(len(schema)))), *margins]
        inputs = [types.ColSpec(types.AnyType(), name) for name in names]
    else:
        are_numbers = all(own.kind in ("number", "empty") for own in schema.columns)
        dtype = getattr(example, "dtype", np.dtype(float if are_numbers else object))
        inputs = [types.TensorSpec(np.dtype(dtype.type), (-1, len(schema)))]

    params = [types.ParamSpec("predict_method", "string", _checked(model, method))]
    if model.link_objective.has_spread:
        params.append(types.ParamSpec("return_std", "boolean", False))
    answer = getattr(model, method)([], base_margin=0 if margins else None)
    output = types.TensorSpec(np.dtype(answer.dtype.type), (-1, *answer.shape[1:]))
    return models.ModelSignature(
        types.Schema(inputs), types.Schema([output]), types.ParamSchema(params)
    )


def _checked(model: Model, method: str) -> str:
    """Return a method's name, or raise unless a request may ask this model for it."""
    methods = {
        "predict": True,
        "predict_proba": model.targets.are_classes,
        "predict_margin": model.aggregation == "sum",
        "predict_time": model.targets.task == "survival",
    }
    if not methods.get(method):
        choices = ", ".join(repr(name) for name in methods if methods[name])
        raise ParameterError(
            f"The predict_method of this {model.estimator} is one of {choices}, not {method!r:.60}."
        )
    return method


def _margin_columns(model: Model) -> list[str]:
    """Return the columns in which a request gives each output's `base_margin`, if it must."""
    count = len(model.base_margin) if model.needs_offsets else 0
    names = ["base_margin"] if count == 1 else [f"base_margin_{at}" for at in range(count)]
    while not set(names).isdisjoint(model.schema.names or ()):
        names = [f"_{name}" for name in names]
    return names

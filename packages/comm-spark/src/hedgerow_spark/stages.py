"""An estimator, and the model that it fits, as stages of a `pyspark.ml` pipeline."""

from ast import literal_eval
from base64 import b64decode, b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from pyspark import ml
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLWritable
from pyspark.sql import functions
from sklearn.base import clone, is_classifier

import hedgerow
from hedgerow.interfaces import DataError, ParameterError, Selection

from .prediction import predict_frame

#: The classes that a saved stage may name.
_KINDS: Final = {
    n: getattr(hedgerow, n) for n in hedgerow.__all__ if n.startswith(("Boost", "Forest"))
}


class _Stage(Params, MLReadable, MLWritable):  # type: ignore[misc]
    """A stage that is saved as JSON in Spark's own metadata, so that loading runs no code."""

    model = Param(Params._dummy(), "model", "a Hedgerow estimator")

    def __init__(self, model: Any, target: Any, features: Any = None, **columns: Any) -> None:
        super().__init__()
        self._set(model=model)
        self.target, self.features, self.columns = target, features, columns

    @property
    def estimator(self) -> Any:
        return self.getOrDefault("model")

    def write(self) -> Any:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)


class Estimator(_Stage, ml.Estimator):  # type: ignore[misc]
    """A stage that fits a copy of `model` to the column or columns that `target` names.

    `features` names the columns to train on: by default "features" if there is one, and else all
    others. Further keywords name columns as in `fit`, such as ``sample_weight="weight"``.
    """

    def _fit(self, dataset: Any) -> "Model":
        features = _listed(self.features) or ["features"] * ("features" in dataset.columns)
        if missing := set(features) - set(dataset.columns):
            raise DataError(f"features names the column {min(missing)!r}, which the frame lacks.")
        used = {n for own in (features, self.target, *self.columns.values()) for n in _listed(own)}
        X = Selection(dataset, [name for name in dataset.columns if name in used or not features])
        fitted = clone(self.estimator).fit(X, self.target, **self.columns)
        return Model(fitted, self.target, features, base_margin=self.columns.get("base_margin"))


class Model(_Stage, ml.Model):  # type: ignore[misc]
    """A stage that adds "prediction", and a classifier's "probability". Several make a vector."""

    def _transform(self, dataset: Any) -> Any:
        for name in ["prediction", "probability"][: 1 + is_classifier(self.estimator)]:
            if name in (kept := dataset.columns):
                raise DataError(f"The frame already has a column {name!r}. Rename or drop it.")
            names = kept if hasattr(self.estimator, "feature_names_in_") else self.features or kept
            X, proba = Selection(dataset, names), name == "probability"
            both = predict_frame(self.estimator, X, keep=kept, proba=proba, **self.columns)
            both = both.toDF(*(f"_{at}" for at in range(len(both.columns))))
            outputs = both.columns[len(kept) :]
            # Spark's evaluators take no numbers but doubles.
            column = both[-1] if both.dtypes[-1][1] == "string" else both[-1].cast("double")
            if len(outputs) > 1:
                column = array_to_vector(functions.array(*outputs).cast("array<double>"))
            dataset = both.select(*both.columns[: len(kept)], column).toDF(*kept, name)
        return dataset


class _Writer(DefaultParamsWriter):  # type: ignore[misc]
    def __init__(self, stage: _Stage) -> None:
        super().__init__(stage)
        arguments = {"target": stage.target, "features": stage.features, **stage.columns}
        self._content: dict[str, Any] = {"arguments": arguments}
        if isinstance(stage, Model):
            with TemporaryDirectory() as folder:
                stage.estimator.save(path := Path(folder, "model.hrw"))
                self._content["file"] = b64encode(path.read_bytes()).decode()
        else:
            if type(stage.estimator) not in _KINDS.values():
                raise ParameterError(
                    "A stage with a class of your own is saved only after its fit."
                )
            self._content["kind"] = type(stage.estimator).__name__
            parameters = stage.estimator.get_params(deep=False).items()
            self._content["parameters"] = {name: _literal(name, own) for name, own in parameters}

    def saveImpl(self, path: str) -> None:
        self.saveMetadata(self.instance, path, self.sparkSession, self._content, paramMap={})


class _Reader(DefaultParamsReader):  # type: ignore[misc]
    def load(self, path: str) -> Any:
        found = self.loadMetadata(path, self.sparkSession)
        if "file" in found:
            with TemporaryDirectory() as folder:
                (file := Path(folder, "model.hrw")).write_bytes(b64decode(found["file"]))
                model = hedgerow.load(file)
        else:
            parameters = {name: literal_eval(own) for name, own in found["parameters"].items()}
            model = _KINDS[found["kind"]](**parameters)
        return self.cls(model, **found["arguments"])._resetUid(found["uid"])


def _literal(name: str, value: Any) -> str:
    """Return a parameter as Python's literal. JSON would turn the keys of a mapping into text."""
    try:
        literal_eval(text := repr(value))
    except (ValueError, SyntaxError):
        raise ParameterError(
            f"{name} is no plain value, so save the stage after its fit."
        ) from None
    return text


def _listed(names: Any) -> list[str]:
    return list(names) if isinstance(names, list | tuple) else [names] * isinstance(names, str)

"""Saving, logging and loading a model in MLflow's format."""

import os
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from narwhals.dependencies import get_pandas, is_pandas_dataframe

import hedgerow
from hedgerow import Model
from hedgerow.interfaces import ModelFileError, PluginError
from hedgerow.toolkit.models import model_of

from .serving import ServedModel, signature_of
from .wheels import installed_wheels

_FLAVOUR: Final = "hedgerow"
_MODULE: Final = "hedgerow.mlflow"

#: Where MLflow puts a file of this name that it is given as a model's data.
_MODEL_FILE: Final = Path("data", "model.hrw")

#: The most characters in a parameter's value that MLflow's stores take.
_MOST_CHARACTERS: Final = 6000


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    predict_method: str = "predict",
    signature: Any = None,
    input_example: Any = None,
    pip_requirements: Iterable[str] | str | None = None,
    extra_pip_requirements: Iterable[str] | str | None = None,
    mlflow_model: Any = None,
    **options: Any,
) -> None:
    """Write a model or a fitted estimator as an MLflow model, in a new or empty folder.

    `predict_method` is what `pyfunc` calls, unless a request's parameter of that name says
    otherwise. The signature is made from the model, unless one is given.

    The folder gets wheels of the installed Hedgerow, and its requirements name those files.
    `pip_requirements` replaces them. Other options, such as `metadata`, are those of
    ``mlflow.pyfunc.save_model``.
    """
    mlflow, fitted = _mlflow(), model_of(model)
    own_signature = signature_of(fitted, predict_method, input_example)
    if signature and signature.params is None:
        signature = type(signature)(signature.inputs, signature.outputs, own_signature.params)
    # No index has Hedgerow, so a requirement with its name could only fetch another's package.
    wheels = installed_wheels() if pip_requirements is None else {}
    if wheels:
        if isinstance(extra_pip_requirements, str):  # To MLflow, that is the path of a file.
            extra_pip_requirements = [f"-r {Path(extra_pip_requirements).absolute()}"]
        pip_requirements, extra_pip_requirements = [*wheels, *(extra_pip_requirements or ())], None
    entry = mlflow_model or mlflow.models.Model()
    entry.add_flavor(
        _FLAVOUR,
        hedgerow_version=version("hedgerow"),
        data=_MODEL_FILE.as_posix(),
        estimator=fitted.estimator,
        params=fitted.used_parameters(),
        validation=fitted.validation and fitted.validation.summary(),
    )
    with TemporaryDirectory() as folder:
        fitted.save(file := Path(folder, _MODEL_FILE.name))
        mlflow.pyfunc.save_model(
            os.fspath(path),
            loader_module=_MODULE,
            data_path=os.fspath(file),
            mlflow_model=entry,
            signature=signature or own_signature,
            input_example=_as_json_has_it(input_example),
            pip_requirements=pip_requirements,
            extra_pip_requirements=extra_pip_requirements,
            **options,
        )
    for name, content in wheels.items():
        Path(path, name).parent.mkdir(exist_ok=True)
        Path(path, name).write_bytes(content)


def _as_json_has_it(example: Any) -> Any:
    """Return an example with text for the durations and intervals, which MLflow cannot store."""
    if not is_pandas_dataframe(example):
        return example
    spelled = example.copy()
    for name, dtype in example.dtypes.items():
        if dtype.kind == "m":
            spelled[name] = example[name].map(get_pandas().Timedelta.isoformat, na_action="ignore")
        elif getattr(dtype, "categories", example[name]).dtype.name.startswith("interval"):
            spelled[name] = example[name].astype(object).map(str, na_action="ignore")
    return spelled


def log_model(model: Any, name: str | None = None, **options: Any) -> Any:
    """Log a model or a fitted estimator to MLflow's tracking store, and return its `ModelInfo`.

    The logged model gets `params_` as its parameters. In an active run, it also gets the score
    and the baseline of `validation_` as metrics. The options are those of `save_model`, and those
    of MLflow's own `log_model` functions, such as `registered_model_name`.
    """
    mlflow, fitted = _mlflow(), model_of(model)
    params = {key: str(own)[:_MOST_CHARACTERS] for key, own in fitted.used_parameters().items()}
    info = mlflow.models.Model.log(
        artifact_path=None,
        name=name,
        flavor=import_module(_MODULE),
        params=params | (options.pop("params", None) or {}),
        model=fitted,
        **options,
    )
    if (found := fitted.validation) and mlflow.active_run():
        # MLflow refuses the @ of a name such as ndcg@10.
        metric = "".join(own if own.isalnum() else "_" for own in found.metric.replace("@", "_at_"))
        scores = {f"validation_{metric}": found.score, f"baseline_{metric}": found.baseline}
        mlflow.log_metrics(scores, model_id=info.model_id)
    return info


def load_model(model_uri: str | os.PathLike[str], dst_path: str | None = None) -> Any:
    """Return the fitted estimator in an MLflow model. That runs no code from its folder.

    `model_uri` is a folder, or a URI such as ``"models:/churn/3"``. `dst_path` is a folder to
    download it to.
    """
    mlflow, uri = _mlflow(), os.fspath(model_uri)
    folder = mlflow.artifacts.download_artifacts(artifact_uri=uri, dst_path=dst_path)
    if _FLAVOUR not in (flavours := mlflow.models.Model.load(folder).flavors):
        raise ModelFileError(
            f"{uri} was not saved by hedgerow.mlflow. Its flavours are: {', '.join(flavours)}."
        )
    return hedgerow.load(Path(folder, _MODEL_FILE))


def load_pyfunc(path: str) -> ServedModel:
    """Return what ``mlflow.pyfunc`` predicts with, given the path of the model file."""
    return ServedModel(Model.load(path))


def _mlflow() -> Any:
    if find_spec("mlflow") is None:
        raise PluginError("hedgerow.mlflow needs the mlflow package: `pip install mlflow`.")
    return import_module("mlflow")

"""Registers the exporters and other libraries' objectives, through the same hooks as any plugin.

Every fit and prediction loads this module, so an exporter is imported only when it is called.
"""

from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hedgerow.interfaces import Objective, Plugin, PluginError, PortableModel, hookimpl

from .peer_variants import PEER_VARIANTS

if TYPE_CHECKING:
    from hedgerow import Model


def _check_onnx() -> None:
    if find_spec("onnx") is None:
        raise PluginError("it needs the onnx package: `pip install onnx`.")


def _to_xgboost(model: PortableModel) -> bytes:
    from .xgboost.writing import to_xgboost

    return to_xgboost(model)


def _to_onnx(model: PortableModel, source: "Model | None" = None, inputs: str = "matrix") -> bytes:
    from .onnx.writing import to_onnx

    return to_onnx(model, source, inputs)


@hookimpl
def hedgerow_exporters() -> Iterable[Plugin[Callable[[PortableModel], bytes]]]:
    return [
        Plugin("xgboost", _to_xgboost, interface_version=2),
        Plugin("onnx", _to_onnx, interface_version=2, check=_check_onnx),
    ]


@hookimpl
def hedgerow_objectives() -> Iterable[Plugin[Callable[[Mapping[str, Any]], Objective]]]:
    return [Plugin(name, factory, interface_version=2) for name, factory in PEER_VARIANTS.items()]

"""Reaching the packages that supply some of `hedgerow`'s own names, and that may be absent."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

from hedgerow.interfaces import PluginError


def companion(module: str) -> Any:
    """Return a package such as "hedgerow_interop", or None if it is not installed."""
    return import_module(module) if find_spec(module) else None


def function_of(module: str, name: str) -> Any:
    """Return one of a package's functions, or else a stand-in that says what to install.

    Only calling the stand-in fails, so that `help` and ``import *`` work without the package.
    """
    if package := companion(module):
        return getattr(package, name)

    def absent(*arguments: Any, **keywords: Any) -> NoReturn:
        raise PluginError(how_to_install(module, f"hedgerow.{name}"))

    absent.__name__, absent.__doc__ = name, how_to_install(module, f"hedgerow.{name}")
    return absent


def how_to_install(module: str, feature: str) -> str:
    """Return the sentence which says that a feature needs an absent package."""
    return (
        f"{feature} needs the package {module.replace('_', '-')}, which is not installed. In "
        "Hedgerow's checkout, run `pip install .`."
    )

"""Reaching the packages that supply some of `hedgerow`'s own names, and that may be absent."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

from hedgerow.interfaces import PluginError


def companion(module: str) -> Any:
    """Return a module such as "hedgerow_interop.exporting", or None if its package is absent."""
    return import_module(module) if find_spec(module.partition(".")[0]) else None


def function_of(module: str, name: str, shown_in: str = "hedgerow") -> Any:
    """Return one of a package's functions, or else a stand-in that says what to install.

    Only calling the stand-in fails, so that `help` and ``import *`` work without the package.
    """
    if package := companion(module):
        return getattr(package, name)

    def absent(*arguments: Any, **keywords: Any) -> NoReturn:
        raise PluginError(absent.__doc__)

    absent.__name__, absent.__doc__ = name, how_to_install(module, f"{shown_in}.{name}")
    return absent


def how_to_install(module: str, feature: str) -> str:
    """Return the sentence which says that a feature needs an absent package."""
    package = module.partition(".")[0].replace("_", "-")
    return (
        f"{feature} needs the package {package}, which is not installed. In "
        "Hedgerow's checkout, run `pip install .`."
    )

"""Calls from one compiled kernel to another, by a symbol that is the same in every process.

numba would copy the callee into each caller, and optimise it again there. That made the first fit
slower with each level of calls, and the fused path could not have shared the others' machine code.
"""

import re
from collections.abc import Callable
from hashlib import sha256
from importlib import import_module
from typing import Any, NamedTuple

from llvmlite.binding import add_symbol
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_PREFIX = "hedgerow_linked_"


class Link(NamedTuple):
    """A kernel, for arguments of these types."""

    module: str
    name: str
    arguments: tuple[Any, ...]

    def load(self) -> tuple[str, Any]:
        """Compile it or read it from the cache, and return its symbol and its result's type."""
        found = getattr(import_module(self.module), self.name)
        kernel = getattr(found, "kernel", found)
        kernel.compile(self.arguments)
        compiled = kernel.overloads[self.arguments]
        spelt = f"{self.module} {kernel.py_func.__qualname__} {list(map(str, self.arguments))}"
        symbol = _PREFIX + sha256(spelt.encode()).hexdigest()[:24]
        if symbol not in _links:
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            add_symbol(symbol, address)
            _links[symbol] = self
        return symbol, compiled.signature.return_type


_links: dict[str, Link] = {}


def links_of(compiled: Any) -> list[Link]:
    """Return the kernels that this compiled code calls, which must be loaded before it."""
    symbols = set(re.findall(_PREFIX + r"\w+", compiled.library.get_llvm_str()))
    return [_links[symbol] for symbol in sorted(symbols)]


def linked(kernel: Any) -> Callable[..., Any]:
    """Return a stand-in by which other kernels call this one, which must not raise."""

    def call(typing: Any, *given: Any) -> Any:
        arguments = tuple(map(types.unliteral, given))
        symbol, result = Link(kernel.py_func.__module__, kernel.py_func.__name__, arguments).load()

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            convention, values = context.call_conv, cgutils.unpack_tuple(builder, packed[0])
            kind = convention.get_function_type(result, arguments)
            function = cgutils.get_or_insert_function(builder.module, kind, symbol)
            return convention.call_function(builder, function, result, arguments, values)[1]

        return result(types.StarArgTuple.from_types(arguments)), generate

    caller = intrinsic(call)
    caller.kernel = kernel
    return caller  # type: ignore[no-any-return]

"""Named arrays and numbers that Python and kernels share, and that a kernel gets as one pointer.

Kernels read ``workspace.name`` and may assign to a number. Python may also replace an array by
another of its type, while no kernel is using it.
"""

from functools import cache
from hashlib import sha256
from typing import Any, Final

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

#: For each field. numba's own form of an array of three dimensions takes this many.
_WORDS: Final = 11


class _WorkspaceType(types.Type):  # type: ignore[misc]
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields, self.places, place = fields, {}, 0
        for name, kind in fields.items():
            self.places[name] = place
            place += len(kind) if isinstance(kind, types.BaseTuple) else 1
        self.n_words = place * _WORDS
        #: The name, type and place of each field that is one number.
        self.numbers = [
            (name, kind.name, self.places[name])
            for name, kind in fields.items()
            if kind in (types.int64, types.float64)
        ]
        super().__init__(f"Workspace_{sha256(repr(fields).encode()).hexdigest()[:16]}")


class Workspace:
    """A field is a C-contiguous array, an int, a float, None, or a tuple of arrays or ints."""

    def __init__(self, **fields: Any) -> None:
        kind = _type_of(tuple(fields), tuple(map(_describe, fields.values())))
        words = np.zeros(kind.n_words, np.int64)
        views = {"int64": words, "float64": words.view(np.float64)}
        numbers = {name: (views[own], at * _WORDS) for name, own, at in kind.numbers}
        vars(self).update(_numba_type_=kind, _words=words, _numbers=numbers)
        vars(self)["address"] = _address(words)
        self.update(**fields)

    def update(self, **fields: Any) -> None:
        own, kind = vars(self), self._numba_type_
        for name, value in fields.items():
            if name in self._numbers:
                words, at = self._numbers[name]
                words[at] = value
                continue
            if name in own and _describe(value) != _describe(own[name]):
                raise TypeError(f"The field {name} must stay a {kind.fields[name]}.")
            own[name], at = value, kind.places[name] * _WORDS + 2
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, np.ndarray):
                    words = item.size, item.itemsize, _address(item), *item.shape, *_strides(item)
                    self._words[at : at + len(words)] = words
                at += _WORDS

    def __getattr__(self, name: str) -> Any:
        if name not in self._numbers:
            raise AttributeError(name)
        words, at = self._numbers[name]
        return words.item(at)


def _describe(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("A workspace's arrays must be C-contiguous.")
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return list.__name__, tuple(map(_describe, value))
    return None if value is None else "float64" if isinstance(value, float) else "int64"


@cache
def _type_of(names: tuple[str, ...], described: tuple[Any, ...]) -> _WorkspaceType:
    def kind(own: Any) -> Any:
        if not isinstance(own, tuple):
            return getattr(types, own or "none")
        if isinstance(own[0], str):
            return types.BaseTuple.from_types(list(map(kind, own[1])))
        return types.Array(from_dtype(own[0]), own[1], "C")

    return _WorkspaceType(dict(zip(names, map(kind, described), strict=True)))


def _address(array: np.ndarray[Any, Any]) -> int:
    return int(array.ctypes.data)


def _strides(array: np.ndarray[Any, Any]) -> list[int]:
    """Return C-order strides. NumPy's own are arbitrary along an axis of one element."""
    strides = [array.itemsize]
    for length in array.shape[:0:-1]:
        strides.insert(0, strides[0] * length)
    return strides


@register_model(_WorkspaceType)
class _WorkspaceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _WorkspaceType) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _WorkspaceType

    def generic_resolve(self, workspace: _WorkspaceType, name: str) -> Any:
        return workspace.fields.get(name)


def _pointer(context: Any, builder: Any, words: Any, place: int, kind: Any) -> Any:
    word = builder.gep(words, [ir.IntType(64)(place * _WORDS)])
    return builder.bitcast(word, context.get_value_type(kind).as_pointer())


@lower_getattr_generic(_WorkspaceType)
def _read(context: Any, builder: Any, workspace: _WorkspaceType, words: Any, name: str) -> Any:
    kind, place = workspace.fields[name], workspace.places[name]
    if not isinstance(kind, types.BaseTuple):
        return builder.load(_pointer(context, builder, words, place, kind))
    items = [
        builder.load(_pointer(context, builder, words, *own)) for own in enumerate(kind, place)
    ]
    return context.make_tuple(builder, kind, items)


@lower_setattr_generic(_WorkspaceType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (workspace, given), (words, value) = signature.args, arguments
    kind, place = workspace.fields[name], workspace.places[name]
    value = context.cast(builder, value, given, kind)
    builder.store(value, _pointer(context, builder, words, place, kind))


@unbox(_WorkspaceType)
def _unbox(kind: _WorkspaceType, workspace: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(workspace, "address")
    words = c.builder.inttoptr(c.pyapi.long_as_longlong(address), c.context.get_value_type(kind))
    c.pyapi.decref(address)
    return NativeValue(words)

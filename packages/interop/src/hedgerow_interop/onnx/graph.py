"""A builder of ONNX graphs, whose values are combined as NumPy's arrays are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, Final

import numpy as np
from numpy.typing import DTypeLike
from onnx import AttributeProto, GraphProto, ValueInfoProto, helper, numpy_helper

#: NumPy's type for ONNX's strings.
TEXT: Final = np.dtype(object)

#: The operators that are not in ONNX's main set.
_DOMAINS: Final = {
    "LabelEncoder": "ai.onnx.ml",
    "TreeEnsembleRegressor": "ai.onnx.ml",
    "Tokenizer": "com.microsoft",
}

_END: Final = np.iinfo(np.int64).max


def _operator(
    name: str, dtype: DTypeLike | None = None, *, swapped: bool = False
) -> Callable[["Value", Any], "Value"]:
    """Return a method for one of Python's binary operators."""

    def method(self: "Value", other: Any) -> "Value":
        operands = self._promoted(other) if name not in ("And", "Or") else (self, other)
        return self.graph.add(name, *operands[:: -1 if swapped else 1], dtype=dtype)

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Arithmetic takes the type of its left operand, unless that is bool."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    #: As in C, integers are divided towards zero.
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __and__, __or__ = _operator("And"), _operator("Or")
    __lt__, __le__ = _operator("Less", bool), _operator("LessOrEqual", bool)
    __gt__, __ge__ = _operator("Greater", bool), _operator("GreaterOrEqual", bool)
    equals = _operator("Equal", bool)

    def __invert__(self) -> "Value":
        return self.apply("Not")

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __array_ufunc__(self, function: np.ufunc, _: str, value: "Value") -> "Value":
        """Serve `np.floor`, `np.exp` and the like, so that the core's formulas can be traced."""
        name = {"absolute": "Abs", "isnan": "IsNaN"}.get(function.__name__, function.__name__)
        return value.apply(name[0].upper() + name[1:], dtype=bool if name == "IsNaN" else None)

    def __getitem__(self, index: Any) -> "Value":
        """Index one axis as NumPy would, by a number, an array, a mask, a slice or None."""
        axis, index = (len(index) - 1, index[-1]) if isinstance(index, tuple) else (0, index)
        if index is None:
            return self.apply("Unsqueeze", np.array([axis]))
        if isinstance(index, slice):
            ends = index.start or 0, _END if index.stop is None else index.stop
            bounds = (own[None] if isinstance(own, Value) else np.array([own]) for own in ends)
            return self.apply("Slice", *bounds, np.array([axis]))
        index = index if isinstance(index, Value) else self.graph.constant(index, np.int64)
        return self.apply("Compress" if index.dtype == bool else "Gather", index, axis=axis)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Return the result of an operator whose first input is this value."""
        return self.graph.add(operator, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> "Value":
        if np.dtype(dtype) == self.dtype:
            return self
        return self.apply("Cast", to=_element(dtype), dtype=dtype)

    def reshape(self, *shape: int) -> "Value":
        """Return it in a shape in which -1 takes what is left, and 0 keeps a length."""
        return self.apply("Reshape", np.array(shape))

    def length(self) -> "Value":
        """Return the length of the first axis."""
        return self.apply("Shape", dtype=np.int64)[0]

    def positions(self) -> "Value":
        """Return 0, 1, 2 and so on, for each item of the first axis."""
        return self.graph.add("Range", np.array(0), self.length(), np.array(1))

    def nonzero(self) -> "Value":
        """Return the positions at which a vector of flags is true."""
        return self.positions()[self]  # This is several times faster than the operator NonZero.

    def take(self, places: "Value") -> "Value":
        """Return a vector's items at a vector of places, several times faster than by indexing."""
        return self.apply("GatherElements", places)

    def sum(self, axis: int = 0, *, keepdims: bool = False) -> "Value":
        return self._counted().apply("ReduceSum", np.array([axis]), keepdims=int(keepdims))

    def cumsum(self, axis: int = 0, *, reverse: bool = False) -> "Value":
        return self._counted().apply("CumSum", np.array(axis), reverse=int(reverse))

    def clip(self, least: float, most: float) -> "Value":
        return self.apply("Clip", *(np.array(own, self.dtype) for own in (least, most)))

    def where(self, is_kept: "Value", other: Any) -> "Value":
        """Return this value where a flag is true, and the other elsewhere."""
        return self.graph.add("Where", is_kept, *self._promoted(other), dtype=self.dtype)

    def unless(self, is_replaced: "Value", other: Any) -> "Value":
        """Return the other value where a flag is true, and this one elsewhere."""
        return self.graph.add("Where", is_replaced, *self._promoted(other)[::-1], dtype=self.dtype)

    def shifted(self, steps: int, filler: int) -> "Value":
        """Return for each item of a vector the one that many steps later, or else the filler."""
        extra = np.full(abs(steps), filler, self.dtype)
        if steps < 0:
            return self.graph.concat([extra, self])[:steps]
        return self.graph.concat([self, extra])[steps:]

    def scattered(self, places: "Value", items: "Value", reduction: str = "none") -> "Value":
        """Return a vector with items put in at these places, or combined with what is there."""
        return self.apply("ScatterElements", places, items, reduction=reduction)

    def looked_up(self, numbers: Mapping[Any, int], default: int = -1) -> "Value":
        """Return each item's number in a mapping."""
        if self.dtype == TEXT:
            numbers = {key: number for key, number in numbers.items() if is_storable(key)}
        numbers = numbers or {"" if self.dtype == TEXT else 0: default}
        keys = np.array(list(numbers), self.dtype)
        field = {"O": "keys_strings", "i": "keys_int64s", "f": "keys_tensor"}[self.dtype.kind]
        return self.apply(
            "LabelEncoder",
            dtype=np.int64,
            values_int64s=np.array(list(numbers.values()), np.int64),
            default_int64=default,
            **{field: numpy_helper.from_array(keys) if field == "keys_tensor" else keys},
        )

    def is_in(self, items: Sequence[Any]) -> "Value":
        return self.looked_up(dict.fromkeys(items, 1)) > 0

    def _counted(self) -> "Value":
        return self.astype(np.int64) if self.dtype == bool else self

    def _promoted(self, other: Any) -> tuple["Value", "Value"]:
        dtype = getattr(other, "dtype", np.int64) if self.dtype == bool else self.dtype
        other = other if isinstance(other, Value) else self.graph.constant(other, dtype)
        return self.astype(dtype), other.astype(dtype)


class Graph:
    """A graph that is being built. No name that it makes up is one of those that are `taken`."""

    def __init__(self, proto: GraphProto, taken: Sequence[str]) -> None:
        self._root = self._body = proto
        self._taken = set(taken)
        self._names = (name for name in map("_{:x}".format, count()) if name not in self._taken)
        self._constants: dict[tuple[Any, ...], Value] = {}
        self.domains = {""}  #: those of the operators in use

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> Value:
        """Give the graph an input, with this shape for each row."""
        value = Value(self, name, np.dtype(dtype))
        self._root.input.append(_declared(value, ["rows", *shape]))
        return value

    def output(self, name: str, value: Value, *shape: int) -> None:
        """Give the graph an output, with this shape for each row."""
        value.reshape(-1, *shape)
        self._root.node[-1].output[0] = name = self.free_name(name)
        self._root.output.append(_declared(Value(self, name, value.dtype), ["rows", *shape]))

    def free_name(self, name: str) -> str:
        """Return a name with as many underscores after it as set it apart from the taken ones."""
        while name in self._taken:
            name += "_"
        return name

    def constant(self, items: Any, dtype: DTypeLike | None = None) -> Value:
        """Return a constant. The file holds equal ones once."""
        with np.errstate(over="ignore"):
            array = np.asarray(items, dtype)
        key = (
            array.dtype,
            array.shape,
            tuple(array.flat) if array.dtype == TEXT else array.tobytes(),
        )
        if key not in self._constants:
            self._constants[key] = value = Value(self, next(self._names), array.dtype)
            self._root.initializer.append(numpy_helper.from_array(array, value.name))
        return self._constants[key]

    def table(self, numbers: Sequence[int]) -> Value:
        """Return int64 numbers from 0 up, which the file holds in as few bytes as they need."""
        return self.constant(numbers, np.min_scalar_type(max(numbers))).astype(np.int64)

    def add(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Append a node of one output, whose type is that of its first input unless it is given."""
        return self.add_several(operator, inputs, [dtype], **attributes)[0]

    def add_several(
        self, operator: str, inputs: Sequence[Any], dtypes: Sequence[Any], **attributes: Any
    ) -> list[Value]:
        """Append a node, and return its outputs. An input is a value, or an array to store."""
        values = [own if isinstance(own, Value) else self.constant(own) for own in inputs]
        outputs = [self._new(values[0].dtype if own is None else own) for own in dtypes]
        node = self._body.node.add(
            op_type=operator,
            input=[own.name for own in values],
            output=[own.name for own in outputs],
        )
        if operator in _DOMAINS:
            node.domain = _DOMAINS[operator]
            self.domains.add(node.domain)
        for name, value in attributes.items():
            _write_attribute(node.attribute.add(), name, value)
        return outputs

    def concat(self, parts: Sequence[Any], axis: int = 0) -> Value:
        return self.add("Concat", *parts, axis=axis)

    def full(self, length: Value, filler: Any, dtype: DTypeLike = np.int64) -> Value:
        """Return a vector that repeats one item."""
        return self.constant(filler, dtype).apply("Expand", length[None])

    def refusing(self, value: Value, is_wrong: Value, message: str) -> Value:
        """Return the value, in a way that stops the run with a message if any flag is true."""
        # ONNX cannot assert. But an index out of range is an error, which quotes the node's name.
        checked = value[None][is_wrong.reshape(-1).sum()]
        self._body.node[-1].name = f"{message} [{checked.name}]"
        return checked

    def if_any(
        self, flags: Value, change: Callable[[], Sequence[Value]], unchanged: Sequence[Value]
    ) -> list[Value]:
        """Return the changed values if any flag is true. Otherwise that work is skipped."""
        branches = {}
        for name, function in ("then_branch", change), ("else_branch", lambda: unchanged):
            with self._subgraph() as branches[name]:
                self._body.output.extend(_declared(own.apply("Identity")) for own in function())
        dtypes = [own.dtype for own in unchanged]
        return self.add_several("If", [flags.sum() > 0], dtypes, **branches)

    def repeated(
        self, times: int, step: Callable[..., Sequence[Value]], values: Sequence[Value]
    ) -> list[Value]:
        """Return what becomes of the values when a step is taken so many times."""
        with self._loop_body() as (body, _):
            carried = [self._new(own.dtype) for own in values]
            body.input.extend(map(_declared, carried))
            body.output.extend(map(_declared, step(*carried)))
        dtypes = [own.dtype for own in values]
        return self.add_several("Loop", [times, True, *values], dtypes, body=body)

    def in_blocks(
        self, rows: Value, most: int, function: Callable[[Value], Value], width: int
    ) -> Value:
        """Return the (rows, width) results of a function that is given at most so many rows.

        That bounds the memory of its steps. It is never given no rows.
        """
        n_rows = rows.length()
        n_blocks = (n_rows + (most - 1)) / most
        size = (n_rows + n_blocks - 1) / n_blocks.apply("Max", np.array(1))
        # All blocks must have one size, so the last may repeat its last row.
        offsets, last = self.add("Range", np.array(0), size, np.array(1)), n_rows - 1
        with self._loop_body() as (body, turn):
            results = function(rows[(turn * size + offsets).apply("Min", last)])
            body.output.append(_declared(results))
        blocks = self.add("Loop", n_blocks, True, body=body, dtype=results.dtype)
        return blocks.reshape(-1, width)[:n_rows]

    @contextmanager
    def _loop_body(self) -> Iterator[tuple[GraphProto, Value]]:
        """Yield the body of a loop that never stops early, and the number of its turn."""
        with self._subgraph() as body:
            turn, goes_on = self._new(np.int64), self._new(bool)
            body.input.extend([_declared(turn, []), _declared(goes_on, [])])
            body.output.append(_declared(goes_on.apply("Identity"), []))
            yield body, turn

    @contextmanager
    def _subgraph(self) -> Iterator[GraphProto]:
        outer, self._body = self._body, GraphProto(name=next(self._names))
        yield self._body
        self._body = outer

    def _new(self, dtype: DTypeLike) -> Value:
        return Value(self, next(self._names), np.dtype(dtype))


def is_storable(text: str) -> bool:
    """Return whether a text has a form in UTF-8, which half of a surrogate pair has not."""
    return text.isascii() or text == text.encode(errors="replace").decode()


def _element(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declared(value: Value, shape: Sequence[str | int] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element(value.dtype), shape)


def _write_attribute(attribute: AttributeProto, name: str, value: Any) -> None:
    if not isinstance(value, np.ndarray):
        attribute.CopyFrom(helper.make_attribute(name, value))
        return
    # The helper would inspect each of millions of items.
    field = {"i": "ints", "f": "floats", "S": "strings", "O": "strings"}[value.dtype.kind]
    attribute.name, attribute.type = name, getattr(AttributeProto, field.upper())
    listed = value.tolist()
    getattr(attribute, field).extend(map(str.encode, listed) if value.dtype == TEXT else listed)

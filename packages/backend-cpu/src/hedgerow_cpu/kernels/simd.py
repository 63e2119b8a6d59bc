"""Portable LLVM vectors for kernels. Nothing here checks bounds.

A vector's width comes from the length of a tuple, `lanes`, which numba knows when it compiles. So
each width gets its own machine code, and unlike a closure's, that code is cached on disk.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


register_model(Vector)(_VectorModel)


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Return a pointer to the element ``arguments[1]`` of the contiguous array ``arguments[0]``."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


@intrinsic
def flat(typing: Any, array: Any) -> Any:
    """Return ``array.reshape(-1)`` of a contiguous array, without numba's call to check that."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(signature.return_type)(context, builder)
        size = given.itemsize
        context.populate_array(
            view, data=given.data, shape=[given.nitems], strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return (array.copy(ndim=1)(array), generate) if array.layout == "C" else None


@intrinsic
def item_bytes(typing: Any, array: Any) -> Any:
    """Return ``array.itemsize`` as a constant that the compiler knows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, array.dtype.bitwidth // 8)

    return types.intp(array), generate


@intrinsic
def load_widened(typing: Any, source: Any, at: Any, like: Any, lanes: Any) -> Any:
    """Load ``source[at : at + len(lanes)]``, signed integers, in the wider dtype of `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = context.get_value_type(Vector(source.dtype, len(lanes)))
        address = address_of(context, builder, signature, arguments, narrow)
        wide = context.get_value_type(signature.return_type)
        return builder.sext(builder.load(address, align=1), wide)

    return Vector(like.dtype, len(lanes))(source, at, like, lanes), generate


@intrinsic
def load_pair(typing: Any, source: Any, at: Any) -> Any:
    """Load ``source[at : at + 2]`` in int64: as two lanes for int32, and as one for int16.

    That one is ``first + second * 2**32``, so that a plain integer add sums both.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = context.get_value_type(Vector(source.dtype, 2))
        address, whole = address_of(context, builder, signature, arguments, narrow), ir.IntType(64)
        if source.dtype == types.int32:
            return builder.sext(builder.load(address, align=1), ir.VectorType(whole, 2))
        address = builder.bitcast(address, narrow.element.as_pointer())
        first, second = (
            builder.sext(builder.load(builder.gep(address, [whole(lane)])), whole)
            for lane in (0, 1)
        )
        return builder.add(first, builder.shl(second, whole(32)))

    kind = Vector(types.int64, 2) if source.dtype == types.int32 else types.int64
    return kind(source, at), generate


@intrinsic
def load_bytes(typing: Any, source: Any, at: Any, lanes: Any) -> Any:
    """Load ``len(lanes)`` bytes from ``source[at]`` on, as a little-endian uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments, ir.IntType(8 * len(lanes)))
        return builder.zext(builder.load(address, align=1), ir.IntType(64))

    return types.uint64(source, at, lanes), generate


@intrinsic
def store_vector(typing: Any, target: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(target, at, vector), generate


@intrinsic
def add_into(typing: Any, target: Any, at: Any, vector: Any) -> Any:
    """Do ``target[at : at + width] += vector`` as one load, add and store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, arguments[2].type)
        builder.store(builder.add(builder.load(address, align=1), arguments[2]), address, align=1)

    return types.void(target, at, vector), generate


@intrinsic
def permuted(typing: Any, vector: Any, positions: Any) -> Any:
    """Return ``vector[positions]``, in one instruction where the processor has one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = arguments[0]
        for lane in map(ir.IntType(32), range(vector.width)):
            taken = builder.extract_element(
                arguments[0], builder.extract_element(arguments[1], lane)
            )
            result = builder.insert_element(result, taken, lane)
        return result

    return vector(vector, positions), generate


@intrinsic
def zero_unless(typing: Any, condition: Any, value: Any) -> Any:
    """Return ``value * condition`` without the branch that LLVM emits on Intel's processors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments, arguments[1].type(0))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return value(types.boolean, value), generate


@intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for ``array.flat[at]`` to be brought into the cache. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, ir.IntType(8))
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, data_cache = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, keep_close, data_cache])

    return types.void(array, at), generate


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the number of trailing zero bits of a nonzero uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


@intrinsic
def float_from_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def bits_of_float(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate

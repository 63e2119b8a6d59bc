"""Arithmetic on vectors of eight lanes: ``+ - * /`` lane by lane, and the functions below.

Loads and stores check no bounds.
"""

import operator
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from .simd import Vector, address_of

WIDTH: Final = 8

_REALS: Final = Vector(types.float64, WIDTH)
_INDEX: Final = ir.IntType(32)

#: Adding this to a magnitude under 2**51 leaves the nearest integer in the low bits of a float.
_BIAS: Final = [1.5 * 2.0**52] * WIDTH


def _define(operation: Any, for_integers: str, for_floats: str) -> None:
    @type_callable(operation)
    def typing(context: Any) -> Any:
        return lambda one, other: one if isinstance(one, Vector) and one == other else None

    @lower_builtin(operation, Vector, Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = isinstance(signature.return_type.dtype, types.Float)
        return getattr(builder, for_floats if is_float else for_integers)(*arguments)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")


def repeated(builder: Any, value: Any, width: int) -> Any:
    """Broadcast an LLVM value to every lane of a vector, inside an intrinsic."""
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row_start = builder.mul(arguments[1], builder.extract_value(matrix.shape, 1))
    address = builder.gep(matrix.data, [builder.add(row_start, arguments[2])])
    vector = context.get_value_type(Vector(signature.args[0].dtype, WIDTH))
    return builder.bitcast(address, vector.as_pointer())


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return repeated(builder, arguments[0], WIDTH)

    return _REALS(types.float64), generate


@intrinsic
def counting(typing: Any) -> Any:
    """Return the vector 1.0, 2.0, ..., 8.0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(_REALS)([float(lane + 1) for lane in range(WIDTH)])

    return _REALS(), generate


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Vector(matrix.dtype, WIDTH)(matrix, types.intp, types.intp), generate


@intrinsic
def load_first(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Load `count` int64 from ``matrix[row, column]`` on. Later lanes are zero, and not read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, arguments)
        wanted = repeated(builder, arguments[3], WIDTH)
        mask = builder.icmp_signed("<", kind(list(range(WIDTH))), wanted)
        takes = ir.FunctionType(kind, [address.type, _INDEX, mask.type, kind])
        name = f"llvm.masked.load.v{WIDTH}i64.p0"
        masked = cgutils.get_or_insert_function(builder.module, takes, name)
        return builder.call(masked, [address, _INDEX(8), mask, kind(None)])

    return Vector(types.int64, WIDTH)(matrix, types.intp, types.intp, types.int64), generate


@intrinsic
def load_reals(typing: Any, flat: Any, at: Any) -> Any:
    """Load ``flat[at : at + 8]``, of either kind of float, in float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = context.get_value_type(Vector(flat.dtype, WIDTH))
        loaded = builder.load(address_of(context, builder, signature, arguments, own), align=1)
        return builder.fpext(loaded, context.get_value_type(_REALS))

    return _REALS(flat, at), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, vector), generate


@intrinsic
def as_floats(typing: Any, vector: Any) -> Any:
    """Convert an int64 vector to float64, correctly rounded. AVX2 would go lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, reals = arguments[0], context.get_value_type(_REALS)

        def with_exponent(half: Any, bits: int) -> Any:
            return builder.bitcast(builder.xor(half, whole.type([bits] * WIDTH)), reals)

        # Each half becomes the mantissa of a float, and the bias that this adds is subtracted
        # exactly.
        low = with_exponent(builder.and_(whole, whole.type([2**32 - 1] * WIDTH)), 1075 << 52)
        high = with_exponent(builder.lshr(whole, whole.type([32] * WIDTH)), 1107 << 52 | 2**31)
        return builder.fadd(builder.fsub(high, reals([2.0**84 + 2.0**63 + 2.0**52] * WIDTH)), low)

    return _REALS(vector), generate


@intrinsic
def small_as_floats(typing: Any, vector: Any) -> Any:
    """Convert integers under 2**51 in magnitude to floats, in fewer steps than `as_floats`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bias = context.get_value_type(_REALS)(_BIAS)
        biased = builder.add(arguments[0], builder.bitcast(bias, arguments[0].type))
        return builder.fsub(builder.bitcast(biased, bias.type), bias)

    return _REALS(vector), generate


@intrinsic
def nearest_integers(typing: Any, vector: Any) -> Any:
    """Round floats under 2**63 in magnitude to int64, ties to even. AVX2 would go lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        reals, whole = arguments[0], context.get_value_type(signature.return_type)
        bias = reals.type(_BIAS)

        def integers(biased: Any) -> Any:
            return builder.sub(builder.bitcast(biased, whole), builder.bitcast(bias, whole))

        high = builder.fadd(builder.fmul(reals, reals.type([2.0**-32] * WIDTH)), bias)
        taken = builder.fmul(builder.fsub(high, bias), reals.type([2.0**32] * WIDTH))
        low = builder.fadd(builder.fsub(reals, taken), bias)
        return builder.add(builder.shl(integers(high), whole([32] * WIDTH)), integers(low))

    return Vector(types.int64, WIDTH)(_REALS), generate


@intrinsic
def if_less(typing: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return then(one, other, then, otherwise), generate


@intrinsic
def any_set(typing: Any, vector: Any) -> Any:
    """Return whether any lane of an integer vector is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_signed("!=", arguments[0], arguments[0].type(None))
        bits = builder.bitcast(flags, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector), generate


def _folded(builder: Any, partial: Any, combine: Any) -> Any:
    for half in (4, 2, 1):
        places = (ir.VectorType(_INDEX, half)(list(range(at, at + half))) for at in (0, half))
        partial = combine(*(builder.shuffle_vector(partial, partial, some) for some in places))
    return builder.extract_element(partial, _INDEX(0))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes, by the fixed tree of `ordered_sum`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _folded(builder, arguments[0], builder.fadd)

    return types.float64(_REALS), generate


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def higher(one: Any, other: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", one, other), one, other)

        return _folded(builder, arguments[0], higher)

    return types.float64(_REALS), generate

"""LLVM vectors for prediction. Nothing here checks bounds.

A strip is 256 neighbouring rows, as a vector with a byte for each. That is several registers, whose
steps overlap.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.interfaces import VOTE_SCALE

from .simd import Vector, address_of
from .vectors import repeated

STRIP_ROWS: Final = 256

#: A set of this many rows is a uint64, and a block's rows are padded to a multiple of it.
WORD_ROWS: Final = 64

#: Two searches among this many edges find one of 256 ranks.
EDGE_GROUP: Final = 16

_STRIP: Final = Vector(types.uint8, STRIP_ROWS)


def _load(context: Any, builder: Any, signature: Any, arguments: Any, element: Any, n: int) -> Any:
    kind = ir.VectorType(element, n)
    return builder.load(address_of(context, builder, signature, arguments, kind), align=1)


@intrinsic
def count_below(typing: Any, edges: Any, at: Any, value: Any) -> Any:
    """Count those below a value among `EDGE_GROUP` edges from `at` on. None is below NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = _load(context, builder, signature, arguments, arguments[2].type, EDGE_GROUP)
        flags = builder.fcmp_ordered("<", own, repeated(builder, arguments[2], EDGE_GROUP))
        bits = builder.zext(builder.bitcast(flags, ir.IntType(EDGE_GROUP)), ir.IntType(64))
        return builder.ctpop(bits)

    return types.int64(edges, at, edges.dtype), generate


@intrinsic
def all_at_root(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(_STRIP)(None)

    return _STRIP(), generate


@intrinsic
def shifted(typing: Any, labels: Any, shift: Any) -> Any:
    """Add `shift` to each label, modulo 256."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(arguments[0], repeated(builder, arguments[1], STRIP_ROWS))

    return labels(labels, types.uint8), generate


@intrinsic
def load_strip(typing: Any, labels: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, ir.IntType(8), STRIP_ROWS)

    return _STRIP(labels, at), generate


@intrinsic
def rows_at_zero(typing: Any, labels: Any, at: Any) -> Any:
    """Return the set of those of 64 rows, from ``labels[at]`` on, whose label is zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = _load(context, builder, signature, arguments, ir.IntType(8), WORD_ROWS)
        flags = builder.icmp_unsigned("==", own, own.type(None))
        return builder.bitcast(flags, ir.IntType(WORD_ROWS))

    return types.uint64(labels, at), generate


@intrinsic
def split(typing: Any, ranks: Any, at: Any, last_left: Any, labels: Any, right: Any) -> Any:
    """Return `labels`, raised to `right` where ``ranks.flat[at:]`` is above `last_left`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        labels = arguments[3]
        last_left, right = (repeated(builder, arguments[i], STRIP_ROWS) for i in (2, 4))
        own = _load(context, builder, signature, arguments, ir.IntType(8), STRIP_ROWS)
        least = builder.and_(
            builder.sext(builder.icmp_signed(">", own, last_left), own.type), right
        )
        return builder.select(builder.icmp_unsigned(">", labels, least), labels, least)

    return labels(ranks, at, types.int8, labels, types.uint8), generate


@intrinsic
def add_leaves(typing: Any, totals: Any, at: Any, values: Any, starts: Any, lanes: Any) -> Any:
    """Add ``len(lanes)`` values from each of a tuple of `starts` to `totals`, in that order.

    The totals are float32 margins, or fixed-point int64 votes.
    """
    width = len(lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        doubles, sums = (
            context.get_value_type(Vector(dtype, width)) for dtype in (types.float64, totals.dtype)
        )
        address = address_of(context, builder, signature, arguments, sums)
        total = builder.load(address, align=1)
        for start in cgutils.unpack_tuple(builder, arguments[3]):
            source = types.void(values, starts.dtype), (arguments[2], start)
            terms = _load(context, builder, *source, ir.FloatType(), width)
            if totals.dtype != types.int64:
                total = builder.fadd(total, terms)
                continue
            kind = ir.FunctionType(doubles, [doubles])
            rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{width}f64")
            scaled = builder.fmul(builder.fpext(terms, doubles), doubles([VOTE_SCALE] * width))
            total = builder.add(total, builder.fptosi(builder.call(rint, [scaled]), sums))
        builder.store(total, address, align=1)

    return types.void(totals, at, values, starts, lanes), generate

"""LLVM vectors for prediction. Nothing here checks bounds.

A strip is 64 neighbouring rows. Its `places` are a vector with a byte for each row: the node that
the row is at. A set of its rows is a uint64. Both go by `row_at`, which takes from each quarter of
the strip in turn, so that comparisons of floats become bytes without moving across a vector.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.interfaces import VOTE_SCALE

from .compiling import inlined, unsigned
from .simd import Vector, address_of
from .vectors import repeated

STRIP_ROWS: Final = 64

_PLACES: Final = Vector(types.uint8, STRIP_ROWS)
_QUARTER: Final = STRIP_ROWS // 4
_WORDS: Final = ir.VectorType(ir.IntType(32), _QUARTER)


@inlined
def row_at(position: Any) -> Any:
    return (position & unsigned(3)) * unsigned(_QUARTER) + (position >> unsigned(2))


def _equal(builder: Any, places: Any, node: Any) -> Any:
    return builder.icmp_unsigned("==", places, repeated(builder, node, STRIP_ROWS))


@intrinsic
def all_at_root(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(_PLACES)(None)

    return _PLACES(), generate


@intrinsic
def rows_at(typing: Any, places: Any, node: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(_equal(builder, *arguments), ir.IntType(STRIP_ROWS))

    return types.uint64(places, types.uint8), generate


@intrinsic
def moved(typing: Any, places: Any, rows: Any, node: Any) -> Any:
    """Return a copy of `places` in which the set `rows` is at `node`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places, rows, node = arguments
        flags = builder.bitcast(rows, ir.VectorType(ir.IntType(1), STRIP_ROWS))
        return builder.select(flags, repeated(builder, node, STRIP_ROWS), places)

    return places(places, types.uint64, types.uint8), generate


@intrinsic
def split(
    typing: Any, values: Any, at: Any, threshold: Any, places: Any, node: Any, left: Any
) -> Any:
    """Return `places` with the rows at `node` moved to its children, by ``values.flat[at:]``.

    NaN goes right.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, _, threshold, places, node, left = arguments
        limits = repeated(builder, threshold, _QUARTER)
        first = address_of(context, builder, signature, arguments, limits.type)
        words = builder.bitcast(repeated(builder, left, STRIP_ROWS), _WORDS)
        for quarter in range(4):
            own = builder.load(builder.gep(first, [ir.IntType(32)(quarter)]), align=1)
            one = _WORDS([1 << 8 * quarter] * _QUARTER)
            right = builder.select(builder.fcmp_unordered(">", own, limits), one, _WORDS(None))
            words = builder.add(words, right)
        children = builder.bitcast(words, places.type)
        return builder.select(_equal(builder, places, node), children, places)

    return places(values, at, values.dtype, places, types.uint8, types.uint8), generate


@intrinsic
def store_places(typing: Any, target: Any, at: Any, places: Any) -> Any:
    """Store `places` as 64 int32 from ``target.flat[at]`` on, in the order of the rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = address_of(context, builder, signature, arguments, _WORDS)
        words = builder.bitcast(arguments[2], _WORDS)
        for quarter in range(4):
            shifted = builder.lshr(words, _WORDS([8 * quarter] * _QUARTER))
            address = builder.gep(first, [ir.IntType(32)(quarter)])
            builder.store(builder.and_(shifted, _WORDS([255] * _QUARTER)), address, align=1)

    return types.void(target, at, places), generate


@intrinsic
def add_leaf(typing: Any, totals: Any, at: Any, values: Any, start: Any, lanes: Any) -> Any:
    """Add ``len(lanes)`` leaf values to `totals`: float32 margins, or fixed-point int64 votes."""
    width = len(lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        singles, doubles, sums = (
            context.get_value_type(Vector(dtype, width))
            for dtype in (types.float32, types.float64, totals.dtype)
        )
        source = types.void(values, start), arguments[2:]
        terms = builder.load(address_of(context, builder, *source, singles), align=1)
        address = address_of(context, builder, signature, arguments, sums)
        add = builder.fadd
        if totals.dtype == types.int64:
            kind = ir.FunctionType(doubles, [doubles])
            rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{width}f64")
            scaled = builder.fmul(builder.fpext(terms, doubles), doubles([VOTE_SCALE] * width))
            terms, add = builder.fptosi(builder.call(rint, [scaled]), sums), builder.add
        builder.store(add(builder.load(address, align=1), terms), address, align=1)

    return types.void(totals, at, values, start, lanes), generate

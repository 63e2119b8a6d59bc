"""A radix sort of floats. NumPy's vectorised sort is several times slower on some processors."""

import numpy as np

from hedgerow.interfaces import HostArray

from .compiling import inlined, kernel, unsigned
from .simd import item_bytes

DIGIT_BITS = 11
_DIGITS = 2**DIGIT_BITS


@inlined
def _digit(key: int, number: int) -> int:
    return unsigned(key >> number * DIGIT_BITS & _DIGITS - 1)  # type: ignore[no-any-return]


@kernel
def sort_floats(
    values: HostArray, bits: HostArray, spare: HostArray, counts: HostArray, rows: HostArray | None
) -> int:
    """Put the values that are not NaN first, in ascending order, and count them.

    `bits` is `values` seen as signed integers, and `spare` is like it. `counts` is uint32 zeros,
    with a row for each digit of a value. `rows`, (2, values), receives in its first row where each
    value came from.
    """
    top, kept = 8 * item_bytes(bits) - 1, unsigned(0)
    n_digits, sign = top // DIGIT_BITS + 1, np.int64(-1) << top
    for at in range(unsigned(len(bits))):
        if not np.isnan(values[at]):
            # All bits of a negative number are flipped, and the sign of any other.
            key = (bits[at] ^ (bits[at] >> top | sign)) & ~(sign << 1)
            bits[kept] = key
            if rows is not None:
                rows[0, kept] = at
            for digit in range(n_digits):
                counts[digit, _digit(key, digit)] += 1
            kept += unsigned(1)

    source, target, side = bits, spare, 0
    for digit in range(n_digits):
        places, before, all_alike = counts[digit], 0, False
        for value in range(_DIGITS):
            all_alike |= places[value] == kept
            places[value], before = before, before + places[value]
        if not all_alike:
            mask = _DIGITS - 1 & ~(sign << 1 >> digit * DIGIT_BITS)
            for at in range(kept):
                key = source[at]
                value = unsigned(key >> digit * DIGIT_BITS & mask)
                place = places[value]
                places[value] = place + 1
                target[place] = key
                if rows is not None:
                    rows[unsigned(1 - side), place] = rows[unsigned(side), at]
            source, target, side = target, source, 1 - side
    for at in range(kept):
        bits[at] = source[at] ^ (~source[at] >> top | sign)
        if rows is not None:
            rows[0, at] = rows[unsigned(side), at]
    return kept  # type: ignore[no-any-return]

"""A radix sort of floats. NumPy's vectorised sort is several times slower on some processors."""

import numpy as np

from hedgerow.interfaces import HostArray, Sums

from .compiling import kernel, unsigned

DIGIT_BITS = 11
_DIGITS = 2**DIGIT_BITS


@kernel
def sort_floats(
    values: HostArray, bits: HostArray, spare: HostArray, counts: Sums, rows: HostArray | None
) -> int:
    """Put the values that are not NaN first, in ascending order, and count them.

    `bits` is `values` seen as signed integers, and `spare` is like it. `counts` is zeros, with a
    row for each digit of a value. `rows`, (2, values), receives in its first row where each value
    came from.
    """
    top, kept, digit_mask = 8 * bits.itemsize - 1, 0, _DIGITS - 1
    sign = np.int64(-1) << top
    for at in range(unsigned(len(bits))):
        # All bits of a negative number are flipped, and the sign of any other.
        key = bits[at] ^ (bits[at] >> top | sign)
        present = not np.isnan(values[at])
        bits[unsigned(kept)] = key
        if rows is not None:
            rows[0, unsigned(kept)] = at
        for digit in range(len(counts)):
            counts[digit, unsigned(bits[unsigned(kept)] >> digit * DIGIT_BITS & digit_mask)] += (
                present
            )
        kept += present

    source, target, side = bits, spare, 0
    for digit in range(len(counts)):
        places, shift, before, all_alike = counts[digit], digit * DIGIT_BITS, 0, False
        for value in range(_DIGITS):
            all_alike |= places[value] == kept
            places[value], before = before, before + places[value]
        if not all_alike:
            for at in range(unsigned(kept)):
                value = unsigned(source[at] >> shift & digit_mask)
                target[unsigned(places[value])] = source[at]
                if rows is not None:
                    rows[unsigned(1 - side), unsigned(places[value])] = rows[unsigned(side), at]
                places[value] += 1
            source, target, side = target, source, 1 - side
    for at in range(unsigned(kept)):
        bits[at] = source[at] ^ (~source[at] >> top | sign)
        if rows is not None:
            rows[0, at] = rows[unsigned(side), at]
    return kept

"""The counter hash of `numerics.draw`, and the rows and features that it picks."""

import numpy as np

from hedgerow.interfaces import Flags, HostArray, Indices, Words
from hedgerow.interfaces.numerics import HASH_MULTIPLIERS, HASH_STEP

from .compiling import inlined, kernel, part, routine, unsigned

_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = map(np.uint64, HASH_MULTIPLIERS)
_STEP = np.uint64(HASH_STEP)


@inlined
def draw(key: np.uint64, counter: int) -> np.uint64:
    bits = key + (unsigned(counter) + unsigned(1)) * _STEP
    bits = (bits ^ (bits >> unsigned(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> unsigned(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> unsigned(31))  # type: ignore[no-any-return]


@kernel
def sample_rows(key: np.uint64, first_row: int, limits: Words, sample: HostArray) -> None:
    """Fill `sample`, (rows,), with how many of `limits` exceed the hash of each global row."""
    for row in range(len(sample)):
        bits, count = draw(key, first_row + row), 0
        for limit in limits:
            count += bits < limit
        sample[unsigned(row)] = count


@part
def _draw_at(draws: Words, place: int, spare: Words) -> np.uint64:
    """Return the draw at this place in their order, by halving the range that it can lie in."""
    count, source, bit = len(draws), draws, unsigned(1) << unsigned(63)
    while count > 1:
        n_low = 0
        for at in range(unsigned(count)):
            n_low += source[at] & bit == 0
        wanted, kept = bit if place >= n_low else unsigned(0), 0
        for at in range(unsigned(count)):
            value = spare[unsigned(kept)] = source[at]
            kept += value & bit == wanted
        count, source, bit = kept, spare, bit >> unsigned(1)
        place -= n_low if wanted else 0
    return source[0]  # type: ignore[no-any-return]


@routine
def pick_features(
    key: np.uint64, features: Indices, start: int, stop: int, memory: Words, picked: Indices
) -> None:
    """List in `picked`, in their own order, the `features` whose draws are from `start` to `stop`.

    `memory` is (2, features), and `picked` has a spare place. It may be `features` itself.
    """
    draws, count = memory[0, : len(features)], 0
    for at in range(unsigned(len(features))):
        draws[at] = draw(key, features[at])
    low = _draw_at(draws, start, memory[1]) if start else unsigned(0)
    high = _draw_at(draws, stop - 1, memory[1])
    for at in range(unsigned(len(features))):
        picked[unsigned(count)] = features[at]
        count += (low <= draws[at]) & (draws[at] <= high)


@kernel
def draw_features(
    keys: Words,
    features: Indices,
    start: int,
    stop: int,
    memory: Words,
    picked: Indices,
    flags: Flags,
) -> None:
    """Run `pick_features` for each key, and mark its picks in zeroed `flags`, (keys, features)."""
    for row in range(len(keys)):
        pick_features(keys[row], features, start, stop, memory, picked)
        at = 0
        for feature in picked[: stop - start]:
            while features[at] != feature:
                at += 1
            flags[row, at] = True

"""Trying one random threshold of a feature, as the core's `RandomThresholds` has an evaluator do.

It needs only the sums on its two sides. Those come from a histogram, or from a small node's rows.
`search` is the last five arguments of `try_run`, and then a histogram of three bins and a list of
its first two, as working memory.
"""

from typing import Any

import numpy as np

from hedgerow.interfaces import Floats, SplitCandidates, Sums, Words

from .ceilings import SLACK
from .compiling import inlined, part, signed, unsigned
from .draws import draw
from .node_sums import mark
from .partition import BEGIN, SAMPLED_END, n_sampled
from .scan import try_run
from .scores import (
    GRADIENT_UNIT,
    HESSIAN_UNIT,
    HESSIANS,
    LAMBDA,
    NODE_SCORE,
    OUTPUTS,
    SCALARS,
)
from .simd import count_ones, float_from_bits
from .vectors import WIDTH, if_less, load, splat, store, total

_GAIN, _FEATURE, _BIN = SplitCandidates.GAIN, SplitCandidates.FEATURE, SplitCandidates.BIN

# Rows of `sides`, which is a histogram of two bins and the missing values.
_LEFT, _RIGHT, _MISSING = range(3)


@inlined
def _may_win(sides: Sums, rules: Floats, record: Sums) -> bool:
    """Return False if, without missing values, even the unbounded score cannot reach the best."""
    n_outputs, reg_lambda, score = signed(rules[SCALARS, OUTPUTS]), rules[SCALARS, LAMBDA], 0.0
    for output in range(unsigned(n_outputs)):
        lane = unsigned(n_outputs) + output * unsigned(rules[SCALARS, HESSIANS] > 1)
        for side in (_LEFT, _RIGHT):
            gradient = sides[side, output] * rules[GRADIENT_UNIT, output]
            curvature = sides[side, lane] * rules[HESSIAN_UNIT, output] + reg_lambda
            score += gradient * gradient / curvature
    gain = score * (1 + (SLACK - 1) * n_outputs) - rules[SCALARS, NODE_SCORE]
    # Where there is no curvature, the gain is NaN or infinite.
    return not gain < float_from_bits(record[_GAIN])


@inlined
def _try_sides(feature: int, last_left: int, first_right: int, last_bin: int, search: Any) -> None:
    """Do as `try_run` does, for a threshold between two filled bins whose `sides` are summed."""
    totals, rules, sums, reals, record, sides, both = search
    before = record[_GAIN], record[_FEATURE]
    try_run(sides, both, True, feature, False, True, totals, rules, sums, reals, record)
    if before != (record[_GAIN], record[_FEATURE]):
        # The second of two bins stands for a split of the missing values from all others.
        record[_BIN] = (last_left + first_right - 1) >> 1 if record[_BIN] == _LEFT else last_bin


@inlined
def _drawn_place(key: np.uint64, feature: int, n_filled: int) -> int:
    """Return which of the filled bins is the last on the left."""
    return int(signed(draw(key, feature) % unsigned(n_filled - 1)))


@inlined
def try_from_histogram(
    key: np.uint64, own: Sums, filled: Sums, feature: int, has_missing: bool, search: Any
) -> None:
    """Try the threshold that `key` draws among more than two `filled` bins."""
    totals, sides, place = search[0], search[5], _drawn_place(key, feature, len(filled))
    is_left_shorter, any_missing = 2 * place < len(filled), False
    shorter = filled[: place + 1] if is_left_shorter else filled[place + 1 :]
    for lane in range(unsigned(len(totals))):
        steps, missing = 0, own[-1, lane] if has_missing else 0
        for at in shorter:
            steps += own[unsigned(at), lane]
        others, any_missing = totals[lane] - missing - steps, any_missing | (missing != 0)
        sides[_LEFT, lane] = steps if is_left_shorter else others
        sides[_RIGHT, lane], sides[_MISSING, lane] = others if is_left_shorter else steps, missing
    if any_missing or _may_win(sides, search[1], search[4]):
        _try_sides(feature, filled[place], filled[place + 1], len(own) - has_missing - 1, search)


@part
def list_terms(rows: Any, node: int, n_outputs: int, listed: Sums, terms: Floats) -> int:
    """List a node's rows that fill a bin, with their gradients in `terms`, (lanes + 1, rows).

    Return their count, or -1 if they are too many or if some bin's sums might cancel to zero.
    """
    (order, spans, gradients), n_lanes, count = rows, len(terms) - 1, 0
    if n_sampled(spans, node) + WIDTH > len(listed):
        return -1
    for own in spans:
        for row in order[own[node, BEGIN] : own[node, SAMPLED_END]]:
            pull = weight = 0
            for lane in range(n_lanes):
                terms[lane, count] = steps = gradients[unsigned(signed(row) * n_lanes + lane)]
                pull, weight = pull | steps, weight | (steps if lane >= n_outputs else 0)
            if pull and not weight:
                return -1
            listed[count] = row
            count += weight != 0
    for lane in range(n_lanes):
        store(terms, lane, count, splat(0.0))
    return count


@inlined
def _set_bit(seen: Words, place: int) -> int:
    """Return the position of a set bit by its place among them, with no branch to miss."""
    word = 0
    while place >= signed(count_ones(seen[word])):
        word, place = word + 1, place - signed(count_ones(seen[word]))
    bits, position = seen[word], word << 6
    for width in (32, 16, 8, 4, 2, 1):
        below = signed(count_ones(bits & unsigned((1 << width) - 1)))
        skipped = width & -signed(place >= below)
        place -= below & -signed(place >= below)
        bits, position = bits >> unsigned(skipped), position + skipped
    return position


@inlined
def _sum_up_to(terms: Floats, lane: int, count: int, last_bin: int) -> int:
    """Return the sum of a lane over the rows whose bins, the last line of `terms`, go that far."""
    sums, limit = splat(0.0), splat(last_bin)
    for start in range(0, count, WIDTH):
        bins = load(terms, len(terms) - 1, start)
        sums = sums + if_less(limit, bins, splat(0.0), load(terms, lane, start))
    return int(total(sums))


@inlined
def try_from_rows(
    key: np.uint64,
    table: Any,
    listed: Sums,
    terms: Floats,
    seen: Words,
    feature: int,
    n_values: int,
    search: Any,
) -> bool:
    """Try the threshold that `key` draws, after `list_terms`. False if too few bins are filled."""
    by_row, found, n_words, n_filled = table[0], terms[-1], (n_values >> 6) + 1, 0
    for index in range(unsigned(len(listed))):
        found[index] = at = by_row[unsigned(listed[index]), unsigned(feature)]
        mark(seen, signed(at))
    any_missing = seen[n_values >> 6] >> unsigned(n_values & 63) != 0
    for word in range(n_words):
        n_filled += signed(count_ones(seen[word]))
    if n_filled - any_missing > 2:
        totals, sides = search[0], search[5]
        place = _drawn_place(key, feature, n_filled - any_missing)
        last_left = _set_bit(seen, place)
        for lane in range(len(totals)):
            known = totals[lane]
            if any_missing:
                known = _sum_up_to(terms, lane, len(listed), n_values - 1)
            sides[_LEFT, lane] = left = _sum_up_to(terms, lane, len(listed), last_left)
            sides[_RIGHT, lane], sides[_MISSING, lane] = known - left, totals[lane] - known
        if any_missing or _may_win(sides, search[1], search[4]):
            first_right = _set_bit(seen, place + 1)
            _try_sides(feature, last_left, first_right, n_values - 1, search)
    for word in range(n_words):
        seen[word] = 0
    return bool(n_filled - any_missing > 2)

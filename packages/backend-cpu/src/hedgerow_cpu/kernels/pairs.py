"""Kernels that order the rows of queries and sum their pairs, bit-equal to `interfaces.ranking`."""

from hedgerow.interfaces import Floats, HostArray, Sums
from hedgerow.interfaces.ranking import ANCHORS, BY_ORDER, BY_PRECISION, PAIR_UNIT

from .compiling import inlined, kernel, part, unsigned
from .elementwise import _exp, _log
from .formulas import damped_sum, pair_terms
from .ordering import order_from_highest
from .simd import bits_of_float

#: Adding this leaves a term's nearest multiple of the unit in the low bits of a float64.
_TO_UNITS = 1.5 * 2.0**52 * PAIR_UNIT

#: The rows of a kernel's memory, each as long as the longest query.
N_REALS, N_WHOLES = 8, 4


@inlined
def _units(term: float) -> int:
    whole: int = bits_of_float(term + _TO_UNITS) - bits_of_float(_TO_UNITS)
    return whole


@kernel
def order_in_queries(scores: Floats, starts: Sums, spare: Sums, order: Sums) -> None:
    """Sort each query's rows by score into `order`. `spare` is twice the longest query's size."""
    for query in range(len(starts) - 1):
        first, stop = starts[query], starts[query + 1]
        order_from_highest(scores[first:stop], order[first:stop], spare)
        for at in range(first, stop):
            order[at] += first


@kernel
def pair_gradients(
    kind: int,
    starts: Sums,
    rows: Sums,
    gains: Floats,
    norms: Floats,
    worth: Floats,
    scores: HostArray,
    weights: HostArray,
    reals: Floats,
    wholes: Sums,
    lanes: HostArray,
) -> None:
    """Write the gradients of some queries of `RankedLists`. `weights` are empty if all are one."""
    for query in range(len(norms)):
        first, size = starts[query], starts[query + 1] - starts[query]
        own, order = rows[first : first + size], wholes[0, :size]
        given, heavy, heaviest = reals[0, :size], reals[1, :size], 0.0
        for at in range(size):
            given[at] = scores[own[at]]
            heavy[at] = weights[own[at]] if len(weights) else 1.0
            heaviest = max(heaviest, heavy[at])
        if heaviest == 0 or norms[query] == 0:
            for row in own:
                lanes[row, 0] = lanes[row, 1] = 0
            continue
        order_from_highest(given, order, wholes[1])

        strengths, ranked_gains, halves = reals[2, :size], reals[3, :size], reals[4, :size]
        for at in range(size):
            strengths[at] = given[order[at]] - given[order[0]]
            ranked_gains[at] = gains[first + order[at]]
            halves[at] = heavy[order[at]] * (0.5 / heaviest)
        for place in range(unsigned(size)):
            strengths[place] = _exp(strengths[place])
        _worth_of_places(kind, worth, ranked_gains, reals[5], reals[6])
        pulls, curves = wholes[2, :size], wholes[3, :size]
        _sum_pairs(kind, reals, pulls, curves)

        lengths = wholes[1]
        run, total = 0, 0
        for at in range(1, size + 1):
            if (
                at < size
                and given[order[at]] == given[order[run]]
                and ranked_gains[at] == ranked_gains[run]
                and heavy[order[at]] == heavy[order[run]]
            ):
                pulls[run] += pulls[at]
                curves[run] += curves[at]
            else:
                lengths[run], total = at - run, total + abs(pulls[run])
                run = at
        pull = total * (norms[query] * PAIR_UNIT)
        factor = norms[query] * PAIR_UNIT * heaviest * damped_sum(pull, _log(1.0 + pull))
        run = 0
        while run < size:
            length = lengths[run]
            for at in range(run, run + length):
                lanes[own[order[at]], 0] = pulls[run] / length * factor
                lanes[own[order[at]], 1] = curves[run] / length * factor
            run += length


@part
def _worth_of_places(kind: int, worth: Floats, gains: Floats, falls: Floats, rises: Floats) -> None:
    found, harmonic = 0, 0
    for at in range(len(gains)):
        falls[at], rises[at] = worth[at], 0.0
        if kind == BY_PRECISION:
            found, harmonic = found + int(gains[at]), harmonic + _units(gains[at] * worth[at])
            falls[at], rises[at] = found * worth[at] - harmonic * PAIR_UNIT, worth[at]


@part
def _sum_pairs(kind: int, reals: Floats, pulls: Sums, curves: Sums) -> None:
    size, count = len(pulls), min(len(pulls), ANCHORS)
    strengths, gains, halves = reals[2], reals[3], reals[4]
    falls, rises, is_open = reals[5], reals[6], reals[7]
    pulls[:], curves[:], is_open[:size] = 0, 0, 1.0
    least = 1.0 if kind == BY_ORDER else 0.0
    for turn in range(count):
        anchor = (2 * turn + 1) * size // (2 * count) if kind == BY_ORDER else turn
        is_open[anchor], pulled, curved = 0.0, 0, 0
        strength, gain, half = strengths[anchor], gains[anchor], halves[anchor]
        fall, rise = falls[anchor], rises[anchor]
        for at in range(unsigned(0 if kind == BY_ORDER else turn + 1), unsigned(size)):
            gradient, hessian = pair_terms(
                strength,
                strengths[at],
                gain - gains[at],
                fall - falls[at] + least,
                rise - rises[at],
                (half + halves[at]) * is_open[at],
            )
            pull, curve = _units(gradient), _units(hessian)
            pulls[at] -= pull
            curves[at] += curve
            pulled, curved = pulled + pull, curved + curve
        pulls[anchor] += pulled
        curves[anchor] += curved

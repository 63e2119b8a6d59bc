"""A stable sort for short lists, such as the rows of a query or the categories of a node."""

from hedgerow.interfaces import Floats, Sums

from .compiling import part, unsigned

#: Up to this many keys, counting the smaller ones in vectors beats any sort that branches.
_RUN = 128


@part
def order_from_highest(scores: Floats, order: Sums, spare: Sums) -> None:
    """Fill `order` with the places of `scores` from the highest down, ties in their own order.

    `spare` is working memory, of twice the length.
    """
    size = len(scores)
    for start in range(0, size, _RUN):
        run = scores[start : start + _RUN]
        placed = order[start : start + len(run)]
        placed[:] = start  # A NaN ties with everything, and would leave a place unwritten.
        for at in range(unsigned(len(run))):
            own, higher = run[at], 0
            for other in range(unsigned(len(run))):
                higher += run[other] > own
            spare[at] = higher
        taken = spare[len(run) : 2 * len(run)]
        taken[:] = 0
        for at in range(len(run)):
            placed[spare[at] + taken[spare[at]]] = start + at
            taken[spare[at]] += 1
    width = _RUN
    while width < size:
        for start in range(0, size - width, 2 * width):
            for at in range(width):
                spare[at] = order[start + at]
            left, right, stop = 0, start + width, min(start + 2 * width, size)
            while left < width:
                place = right - width + left
                if right < stop and scores[order[right]] > scores[spare[left]]:
                    order[place] = order[right]
                    right += 1
                else:
                    order[place] = spare[left]
                    left += 1
        width *= 2

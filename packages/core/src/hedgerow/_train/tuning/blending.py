"""Which candidates a blend averages, and for how many rounds each is boosted."""

from collections.abc import Mapping
from typing import Final

from .candidates import Candidate
from .trials import Pilots, Trial

MEMBERS: Final = 4

#: By the least length. The more noise a table has, the sooner its trees have found all there is.
_ROUNDS: Final = {15: 300, 7: 200, 0: 100}


def member_rounds(length: float) -> int:
    """Return the rounds for each member of a blend, whose longest pilot had this length."""
    return next(rounds for least, rounds in _ROUNDS.items() if length >= least)


def blend_members(
    pilots: Pilots, trials: Mapping[Candidate, Trial], best: Candidate, count: int
) -> list[Candidate]:
    """Return the best candidate, and then those that lower the loss of their mean the most.

    One may come again. Its copies differ by their draws, which is often worth the most.
    """
    margins = {
        one: trial.margins.astype(float)
        for one, trial in trials.items()
        if trial.margins is not None and one.may_blend_with(best)
    }
    members, total = [best], margins[best]
    for size in range(2, count + 1):
        losses = {one: pilots.loss_of((total + own) / size) for one, own in margins.items()}
        members.append(min(losses, key=losses.__getitem__))
        total = total + margins[members[-1]]
    return members

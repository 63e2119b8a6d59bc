"""The one test of drift: whether a share of the rows differs by much, and by more than chance."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Final, Self

import numpy as np

from hedgerow.interfaces import Floats

#: The least change that matters, as Cohen's h: from 50% to 60%, from 10% to 17%, or from 0 to 1%.
_LEAST_CHANGE: Final = 0.2

#: The same for a share of a small part of the rows: from 50% to 86%.
GROSS_CHANGE: Final = 0.8

#: Half as much is enough for a small share that grows or shrinks by this factor.
_MANYFOLD: Final = 8

#: At most this is the chance that any test of a check passes on rows like the training rows.
_FALSE_ALARMS: Final = 0.05


@dataclass(frozen=True)
class Judge:
    """Scores changes of shares, so that one of 1 or more is a drift."""

    least_z: float  #: how many standard errors chance does not explain

    @classmethod
    def of_tests(cls, n_tests: int) -> Self:
        """Return a judge who allows for so many chances of a false alarm."""
        return cls(-NormalDist().inv_cdf(_FALSE_ALARMS / 2 / max(n_tests, 10)))

    def scores(
        self, before: Any, n_before: int, after: Any, n_after: int, least: float = _LEAST_CHANGE
    ) -> Floats:
        """Return a score for each pair of counts, which are out of `n_before` and `n_after` rows.

        It is the lesser of the change over the `least` that matters, and its z-score over
        `least_z`. It is negative where the share fell.
        """
        before, after = np.atleast_1d(before, after)
        if not (n_before and n_after):
            return np.zeros(len(before))
        old, new = before / n_before, after / n_after
        change = 2 * (np.arcsin(np.sqrt(new)) - np.arcsin(np.sqrt(old))) / least
        lesser, greater = np.sort([old * (1 - new), new * (1 - old)], axis=0)
        size = abs(change) * np.where(greater > _MANYFOLD * lesser, 2, 1)
        z = _z_scores(before, n_before, after, n_after)
        return np.asarray(np.sign(change) * np.minimum(size, z / self.least_z))


def _z_scores(before: Any, n_before: int, after: Any, n_after: int) -> Floats:
    """Return the root of the G statistic, with Yates's correction for small counts."""
    observed = np.array([before, n_before - before, after, n_after - after], np.float64)
    share = (before + after) / (n_before + n_after)
    expected = np.array([share, 1 - share] * 2) * np.repeat([n_before, n_after], 2)[:, None]
    observed -= (observed - expected).clip(-0.5, 0.5)
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    return np.asarray(np.sqrt((2 * observed * np.log(ratios)).sum(axis=0).clip(0)))

"""Random shares and folds of the rows that keep the classes' proportions, on any ranks."""

import numpy as np

from hedgerow.interfaces import WORD, Collective, Flags, Sums, Words
from hedgerow.interfaces.numerics import draw


class Strata:
    """Each class's rows in their global order. `classes` has a number for each of a rank's rows."""

    def __init__(self, ranks: Collective, classes: Sums, n_classes: int) -> None:
        own = np.bincount(classes, minlength=n_classes)
        by_rank = np.array(ranks.allgather(own))
        self._classes, self._sizes = classes, by_rank.sum(axis=0)
        in_order = classes.astype(np.min_scalar_type(n_classes)).argsort(stable=True)
        self._places = np.empty(len(classes), np.int64)
        self._places[in_order] = np.arange(len(classes))
        self._places += (by_rank[: ranks.rank].sum(axis=0) + own - own.cumsum())[classes]

    def share(self, key: Words, fraction: float, taken: Sums | int = 0) -> Flags:
        """Flag that share of each class, but never all of one, and at least one row if possible.

        `taken` are the further rows of each class that are already held out, and count towards it.
        A class is cut into runs, and one row of each is drawn. Every n-th would follow any period.
        """
        most = (self._sizes - 1).clip(0)
        counts = (np.rint((self._sizes + taken) * fraction).astype(np.int64) - taken).clip(0, most)
        if not np.any(counts + taken):
            counts[most.argmax()] = min(most.max(), 1)
        owners = np.arange(len(counts)).repeat(counts)
        runs = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]).astype(WORD)
        sizes, n_runs = self._sizes[owners].astype(WORD), counts[owners].astype(WORD)
        starts, stops = runs * sizes // n_runs, (runs + WORD(1)) * sizes // n_runs
        drawn = starts + draw(key, np.arange(len(owners))) % (stops - starts)
        firsts = self._sizes.cumsum() - self._sizes
        wanted = np.append(firsts[owners] + drawn.astype(np.int64), self._sizes.sum())
        own = firsts[self._classes] + self._places
        return np.asarray(wanted[wanted.searchsorted(own)] == own)

    def folds(self, key: Words, count: int) -> Sums:
        """Return each row's fold. Every run of `count` rows of a class has one in each."""
        own = (self._sizes.cumsum() - self._sizes)[self._classes] + self._places
        turns = (draw(key, own // count) % WORD(count)).astype(np.int64)
        return np.asarray((own + turns) % count)

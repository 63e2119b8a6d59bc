"""Which rows are held out, so that they differ from the others as later rows will."""

from itertools import pairwise
from typing import Any, Final, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow.interfaces import WORD, BinnedTable, Collective, Flags, Floats, Sums, Words
from hedgerow.interfaces.numerics import draw

from .copies import originals_of
from .strata import Strata
from .units import declared_leaders, joined_by_copies, least_by

Scheme: TypeAlias = Literal["rows", "groups", "queries", "time"]

#: With no hint, half of the rows lie in about this many runs. A smaller table has no runs.
_RUNS, _LEAST_ROWS = 25, 100

#: A class with fewer units is dealt singly, and a run that has this many may be broken up.
_RARE: Final = 10

#: The quantiles of the times are taken from about this many rows.
_TIMED_ROWS: Final = 2**16

#: A sample of a large table has this many runs, and of its groups at least this many.
_SAMPLED_RUNS, _SAMPLED_GROUPS = 512, 200

#: A sample has at least this many queries, since fewer say too little about any settings.
LEAST_QUERIES: Final = 20


class Folds(NamedTuple):
    """A rank's rows, dealt out for choosing settings."""

    numbers: Sums  #: each row's fold
    in_runs: Flags  #: the rows that are held out together with their neighbours
    is_scored: Flags  #: the rows whose loss is most like that of later rows

    def of_rows(self, chosen: Flags) -> "Folds":
        return Folds(self.numbers[chosen], self.in_runs[chosen], self.is_scored[chosen])


class Splitter:
    """Holds out whole units of rows, and the same ones on any ranks and in either layout.

    A unit is a group, a query, or a row with its copies. Its leader is its first row, which is
    dealt to a fold and takes the others along. All ranks call each method together.
    """

    def __init__(self, rows: Rows, table: BinnedTable | None) -> None:
        """Find the units. Without a `table`, copies are not looked for."""
        self._ranks, self._numbers, self._n_rows = rows.collective, rows.numbers, rows.n_rows
        leaders = declared_leaders(rows)
        self.scheme: Scheme = (
            "rows" if leaders is None else "queries" if rows.groups is None else "groups"
        )
        #: The rows that only repeat an earlier one. Groups and queries have none.
        self.is_copy: Flags = np.zeros(len(self._numbers), bool)
        if table is not None and (originals := originals_of(rows, table)) is not None:
            leaders = originals if leaders is None else joined_by_copies(rows, leaders, originals)
            if self.scheme == "rows":
                self.is_copy = originals != self._numbers
        self._leaders = leaders
        self._is_leader = (self._numbers if leaders is None else leaders) == self._numbers
        self.n_units = _count(self._ranks, self._is_leader)
        self._classes, self._n_classes = self._classes_of_units(rows)
        if rows.times is not None:
            self._times: Floats = self._least_in_unit(rows.times)
            self._sorted_times = self._sample_of_times()
            # Groups that all begin at once have no order in time.
            if self._sorted_times[0] < self._sorted_times[-1]:
                self.scheme = "time"

    @classmethod
    def of(cls, rows: Rows, table: BinnedTable | None) -> Self:
        """Return the splitter of these rows, which is made once."""
        if cls not in rows.made:
            rows.made[cls] = cls(rows, table)
        return rows.made[cls]  # type: ignore[no-any-return]

    def folds(self, key: Words, count: int) -> Folds:
        """Deal the rows into folds for choosing settings. With few units, some may stay empty."""
        everyone, n_runs = np.ones(len(self._numbers), bool), _runs_for(count)
        if self.scheme == "time":
            return self._folds_in_time(key, count)
        halves = self._numbers * (2 * n_runs) // self._n_rows
        in_runs = self._whole_runs(np.where(halves % 2, -1, halves // 2), n_runs)
        numbers = _in_turn(draw(key, 0), halves // 2, count)
        singles = self._is_leader & ~in_runs
        numbers[singles] = self._strata(singles).folds(key, count)
        return Folds(self._follow(numbers), self._follow(in_runs), everyone)

    def _folds_in_time(self, key: Words, count: int) -> Folds:
        """Deal the latest rows to half of the first fold, and the rest in runs of earlier time."""
        start, n_runs = self._time_before(1 / (2 * count)), 2 * _runs_for(count)
        earlier, is_latest = self._sorted_times[self._sorted_times < start], self._times >= start
        edges = np.unique(earlier[np.arange(n_runs) * len(earlier) // n_runs])
        # The first fold has a run in every second turn, and the others in each.
        turn = np.delete(np.arange(2 * count) % count, count)
        runs = edges.searchsorted(self._times, "right") - 1
        numbers = turn[_in_turn(draw(key, 0), runs, len(turn))]
        return Folds(np.where(is_latest, 0, numbers), np.ones(len(runs), bool), is_latest)

    def share(self, key: Words, fraction: float) -> Flags:
        """Flag that share of the rows, for a score. Each class keeps a row, except in time."""
        if self.scheme == "time":
            return self._times >= self._time_before(fraction)
        n_runs = max(_RUNS // 5, round(_RUNS * fraction))
        runs = _random_runs(draw(key, 0), self._numbers, self._n_rows, n_runs, fraction / 2)
        chosen = self._whole_runs(runs, n_runs)
        singles = self._is_leader & ~chosen
        taken = self._ranks.allreduce(np.bincount(self._classes[chosen], minlength=self._n_classes))
        chosen[singles] = self._strata(singles).share(key, fraction, taken)
        return np.asarray(self._follow(chosen))

    def cross_validation(self, key: Words, count: int) -> list[tuple[Flags, Flags]]:
        """Return the training rows and the test rows of each of `count` fits, for a score.

        In time, the later half is tested part by part, each by a fit on all that came before it.
        """
        if self.scheme != "time":
            numbers = self.folds(key, count).numbers
            return [(numbers != fold, numbers == fold) for fold in range(count)]
        distinct, starts = np.unique(self._sorted_times), [np.inf]
        for part in range(1, count + 1):
            earlier = distinct[distinct < starts[0]]
            starts.insert(0, min(self._time_before(part / (2 * count)), *earlier[-1:], np.inf))
        times, spans = self._times, pairwise(starts)
        return [(times < start, (times >= start) & (times < stop)) for start, stop in spans]

    def _whole_runs(self, runs: Sums, n_runs: int) -> Flags:
        """Flag the leaders that go with their run. `runs` is -1 for a row that is in none.

        A run with much of a class, as in a table that is sorted by it, is dealt singly instead.
        """
        if self.scheme != "rows" or self._n_rows < _LEAST_ROWS:
            return np.zeros(len(runs), bool)
        cells = (runs * self._n_classes + self._classes)[self._is_leader] + self._n_classes
        counts = np.bincount(cells, minlength=(1 + n_runs) * self._n_classes)
        counts = self._ranks.allreduce(counts).reshape(-1, self._n_classes)
        totals = counts.sum(axis=0)
        is_whole = ~((2 * counts[1:] >= _RARE) & (4 * counts[1:] > totals)).any(axis=1)
        in_whole_run = np.append(is_whole, False)[runs]
        return np.asarray(self._is_leader & in_whole_run & (totals >= _RARE)[self._classes])

    def _classes_of_units(self, rows: Rows) -> tuple[Sums, int]:
        """Return the rarest class in each row's unit, and the number of classes."""
        classes, n_classes = _classes(rows)
        if self.scheme == "rows" or n_classes == 1:
            return classes, n_classes
        sizes = self._ranks.allreduce(np.bincount(classes, minlength=n_classes))
        return self._least_in_unit(sizes.argsort(stable=True).argsort()[classes]), n_classes

    def _sample_of_times(self) -> Floats:
        """Return sorted times of rows from all over the table, with the first and the last."""
        times, stride = self._times, self._n_rows // _TIMED_ROWS + 1
        some = np.concatenate(self._ranks.allgather(times[self._numbers % stride == 0]))
        ends = np.array([-times.min(initial=np.inf), times.max(initial=-np.inf)])
        ends, some = self._ranks.allreduce(ends, "max"), np.sort(some)
        some[[0, -1]] = -ends[0], ends[1]
        return some

    def _time_before(self, fraction: float) -> float:
        """Return the time from which about that share of the rows remain, but not all of them."""
        distinct, n_before = np.unique(self._sorted_times, return_index=True)
        wanted = (1 - fraction) * len(self._sorted_times)
        return float(distinct[1 + abs(n_before[1:] - wanted).argmin()])

    def _strata(self, dealt: Flags) -> Strata:
        return Strata(self._ranks, self._classes[dealt], self._n_classes)

    def _least_in_unit(self, values: Any) -> Any:
        return values if self._leaders is None else least_by(self._ranks, self._leaders, values)

    def _follow(self, values: Any) -> Any:
        """Give each row its leader's value, which is a flag or a small number."""
        if self._leaders is None:
            return values
        own = np.where(self._is_leader, values, np.iinfo(np.int64).max)
        return self._least_in_unit(own).astype(values.dtype)


def sample_of(rows: Rows, key: Words, count: float) -> Flags:
    """Flag about that many rows of a large table, in whole queries, groups or runs.

    Only groups that are too large for that are cut into runs. Every class has a row.
    """
    ranks, chosen = rows.collective, np.ones(len(rows.labels), bool)
    fraction, keys = count / rows.n_rows, rows.groups if rows.queries is None else rows.queries
    if keys is not None:
        is_leader = (leaders := least_by(ranks, keys, rows.numbers)) == rows.numbers
        least = _SAMPLED_GROUPS if rows.queries is None else LEAST_QUERIES
        if (share := max(fraction, least / _count(ranks, is_leader))) < 1:
            strata = Strata(ranks, np.zeros(is_leader.sum(), np.int64), 1)
            chosen[is_leader] = strata.share(key, share)
            chosen = least_by(ranks, leaders, chosen.astype(np.uint8)) > 0
        if rows.queries is not None:
            return chosen
    counts = ranks.allgather_objects(int(chosen.sum()))
    if count < sum(counts):
        numbers = sum(counts[: ranks.rank]) + np.arange(counts[ranks.rank])
        n_runs = min(_SAMPLED_RUNS, int(count))
        chosen[chosen] = _random_runs(key, numbers, sum(counts), n_runs, count / sum(counts)) >= 0
    classes, n_classes = _classes(rows)
    is_absent = ranks.allreduce(np.bincount(classes[chosen], minlength=n_classes)) == 0
    numbers = rows.numbers[lacking := is_absent[classes]]
    chosen[lacking] = least_by(ranks, classes[lacking], numbers) == numbers
    return chosen


def _count(ranks: Collective, flags: Flags) -> int:
    return int(ranks.allreduce(np.array([np.count_nonzero(flags)]))[0])


def _classes(rows: Rows) -> tuple[Sums, int]:
    """Return each row's class, and their number. Events and censored times are two classes."""
    if rows.task in ("binary", "survival"):
        return rows.ops.to_host(rows.labels)[:, 0].astype(np.int64), 2
    if rows.task == "multiclass":
        return rows.ops.to_host(rows.labels).argmax(axis=1), rows.labels.shape[1]
    return np.zeros(len(rows.labels), np.int64), 1


def _runs_for(count: int) -> int:
    """Return the number of runs for that many folds, which all get as many."""
    return count * max(-(-_RUNS // count), _RUNS // 5)


def _in_turn(key: Words, runs: Sums, count: int) -> Sums:
    """Return each run's fold. Every `count` consecutive runs have one in each."""
    turns = draw(key, np.arange(runs.max(initial=0) // count + 1)) % WORD(count)
    return np.asarray((runs + turns.astype(np.int64)[runs // count]) % count)


def _random_runs(key: Words, numbers: Sums, n_rows: int, n_runs: int, fraction: float) -> Sums:
    """Return each row's run, or -1. Each of `n_runs` stretches has one, with that share of it."""
    bounds = np.arange(n_runs + 1) * n_rows // n_runs
    lengths = np.diff(np.rint(bounds * fraction).astype(np.int64))
    leeway = (np.diff(bounds) - lengths + 1).astype(WORD)
    starts = bounds[:-1] + (draw(key, np.arange(n_runs)) % leeway).astype(np.int64)
    edges = np.column_stack((starts, starts + lengths)).ravel()
    passed = edges.searchsorted(numbers, "right")
    return np.where(passed % 2, passed // 2, -1)

"""The ways in which one feature may have changed, each with its score and its words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.toolkit import listed, shown
from hedgerow.toolkit.models import Feature
from hedgerow.toolkit.profiles import Profile
from hedgerow_explain.words import percent, value_text

from .shares import GROSS_CHANGE, Judge
from .tally import FeatureTally, counts_at

#: A factor nearer to 1 than this is a rise or a fall, and no other unit.
_LEAST_FACTOR: Final = 1.5

_NAMED_CATEGORIES: Final = 3

#: A text score may be off by this share of its range without having moved.
_SCORE_LEEWAY: Final = 0.1


class Change(NamedTuple):
    score: float  #: 1 or more is a drift
    words: str
    is_of_gaps: bool = False  #: whether it is about the missing values


@dataclass(frozen=True)
class Comparison:
    """One feature in the training rows and in the later rows."""

    feature: Feature
    tally: FeatureTally
    n_rows: int  #: the later ones
    some_values: Floats  #: a sample of theirs
    profile: Profile
    judge: Judge

    def missing(self) -> Iterator[Change]:
        """Yield the change in the share of missing values."""
        before, n_before = self.tally.trained.n_missing, self.profile.n_rows
        (score,) = self.judge.scores(before, n_before, self.tally.n_missing, self.n_rows)
        # The bin for a text's missing values also holds its rare ones.
        score, bound = (max(score, 0), "at most ") if self.feature.is_open else (abs(score), "")
        yield Change(
            score,
            f"{percent(self.tally.n_missing / self.n_rows)} of the values are missing, against "
            f"{bound}{percent(before / n_before)} in training.",
            is_of_gaps=True,
        )

    def new_categories(self) -> Iterator[Change]:
        """Yield the share of the rows with a category that the model lacks."""
        tally = self.tally
        if tally.n_unknown and not self.feature.is_open:
            # New categories are as likely as a training row was to be the only one of its kind.
            n_before, n_after = self._n_present
            n_rare = min(tally.trained.n_rare, n_before)
            (score,) = self.judge.scores(n_rare, n_before, tally.n_unknown, n_after)
            names = [self._name(own) for own, _ in tally.unknown.most_common(_NAMED_CATEGORIES)]
            yield Change(
                max(score, 0),
                f"{percent(tally.n_unknown / self.n_rows)} of the rows have new categories"
                f"{', such as' if len(tally.unknown) > len(names) else ':'} {listed(names)}.",
            )

    def categories(self) -> Iterator[Change]:
        """Yield the common categories whose shares grew and shrank the most."""
        tally, trained, (n_before, n_after) = self.tally, self.tally.trained, self._n_present
        if self.feature.is_open:
            n_before, n_after = self.profile.n_rows, self.n_rows
        if not (n_before and n_after and len(trained.marks)):
            return
        scores = self.judge.scores(trained.counts, n_before, tally.counts, n_after)
        for at in dict.fromkeys((scores.argmax(), scores.argmin())):
            name = self._name(self.feature.categories[int(trained.marks[at])])
            yield Change(
                abs(scores[at]),
                f"{percent(tally.counts[at] / n_after)} of the values are {shown(name)}, against "
                f"{percent(trained.counts[at] / n_before)} in training.",
            )

    def numbers(self) -> Iterator[Change]:
        """Yield the cut at which the share of the values on each side changed the most."""
        if len(scores := self._scores_at_cuts()):
            at = int(abs(scores).argmax())
            unit = self._unit() if abs(scores[at]) >= 1 and not self.feature.categories else ""
            yield Change(abs(scores[at]), unit + self._beside_cut(at, is_below=scores[at] > 0))
            if abs(scores[at]) < 1:
                yield from self._uncommon_numbers()

    def _uncommon_numbers(self) -> Iterator[Change]:
        """Yield a gross change in the few values that differ from a dominant one, such as zero.

        In another unit these may be too few to change any share of all the values by much.
        """
        trained, (n_before, n_after) = self.tally.trained, self._n_present
        old = np.diff(trained.counts, prepend=0, append=n_before)
        new = np.diff(self.tally.counts, prepend=0, append=n_after)
        if 2 * old[usual := old.argmax()] <= n_before:
            return
        old[usual] = new[usual] = 0
        (*before, n_before), (*after, n_after) = old.cumsum(), new.cumsum()
        scores = self.judge.scores(before, n_before, after, n_after, GROSS_CHANGE)
        if score := scores[at := int(abs(scores).argmax())]:
            shares = np.array([after[at] / n_after, before[at] / n_before])
            words = self._shares_beside_cut(at, shares, is_below=score > 0)
            yield Change(abs(score), f"Apart from the commonest value, {words}")

    def text_scores(self) -> Iterator[Change]:
        """Yield the change of a text score, beyond what tells two fits of that score apart.

        The training rows had theirs from fits on the other folds, so equal texts differed a little.
        """
        trained, values, n_before = self.tally.trained, self.some_values, self._n_present[0]
        if not (len(values) and len(trained.marks) and n_before):
            return
        leeway = _SCORE_LEEWAY * np.ptp(trained.marks)
        fewest, most = (counts_at(trained.marks + own, values) for own in (-leeway, leeway))
        nearest = np.clip(trained.counts * len(values) / n_before, fewest, most)
        scores = self.judge.scores(trained.counts, n_before, nearest, len(values))
        at = int(abs(scores).argmax())
        yield Change(abs(scores[at]), self._beside_cut(at, is_below=scores[at] > 0))

    def earlier(self) -> Iterator[Change]:
        """Yield the growth of the share before the first cut. Later times are no drift."""
        if len(scores := self._scores_at_cuts()):
            yield Change(max(scores[0], 0), self._beside_cut(0, is_below=True))

    @property
    def _n_present(self) -> tuple[int, int]:
        """The training rows and the later rows that have a value."""
        tally = self.tally
        return self.profile.n_rows - tally.trained.n_missing, self.n_rows - tally.n_missing

    def _scores_at_cuts(self) -> Floats:
        n_before, n_after = self._n_present
        scores = self.judge.scores(self.tally.trained.counts, n_before, self.tally.counts, n_after)
        return scores if n_before and n_after else scores[:0]

    def _beside_cut(self, at: int, is_below: bool) -> str:
        trained, (n_before, n_after) = self.tally.trained, self._n_present
        shares = np.array([self.tally.counts[at] / n_after, trained.counts[at] / n_before])
        return self._shares_beside_cut(at, shares, is_below)

    def _shares_beside_cut(self, at: int, shares: Floats, is_below: bool) -> str:
        """Return a sentence on the later and the training `shares` that are at most a cut."""
        trained = self.tally.trained
        after, before = map(percent, shares if is_below else 1 - shares)
        side = "before" if self.feature.is_date else "below" if is_below else "above"
        if in_order := self.feature.categories:
            last = in_order[int(np.clip(trained.marks[at], 0, len(in_order) - 1))]
            side, cut = "up to" if is_below else "after", shown(self._name(last))
        else:
            cut = value_text(self.feature, trained.marks[at])
        return f"{after} of the values are {side} {cut}, against {before} in training."

    def _unit(self) -> str:
        """Return a sentence if one factor would make the values like those of training."""
        trained, values, n_before = self.tally.trained, self.some_values, self._n_present[0]
        if not len(values):
            return ""
        with np.errstate(all="ignore"):
            # Each cut lies between the two quantiles on either side of its share.
            shares = np.clip(np.add.outer([-0.5, 0.5], trained.counts) / n_before, 0, 1)
            ratios = np.quantile(values, shares, method="nearest").mean(axis=0) / trained.marks
            if not len(ratios := ratios[np.isfinite(ratios) & (ratios > 0)]):
                return ""
            rough = np.median(ratios)
            for factor in (10 ** np.rint(np.log10(rough)), float(f"{rough:.2g}")):
                counts = counts_at(trained.marks, values / factor)
                scores = self.judge.scores(trained.counts, n_before, counts, len(values))
                if abs(scores).max() < 1 and not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR:
                    return f"The values are about {factor:g} times as large, as in another unit. "
        return ""

    def _name(self, category: object) -> object:
        if self.feature.kind in ("text", "number"):
            return category
        return value_text(self.feature, category)

"""What a model remembers of its training rows, against which later rows are checked for drift."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple, Self

import numpy as np

from hedgerow._data import Schema
from hedgerow.interfaces import WORD, Floats, HostArray, Sums
from hedgerow.interfaces.numerics import draw

#: The fields that have a whole number for each feature.
_BY_FEATURE: Final = ("features", "sizes", "n_missing", "n_rare")


def spread_rows(n_rows: int, count: int) -> Sums:
    """Draw a row from each of `count` stretches of a table that has at least as many."""
    bounds = np.arange(count + 1) * n_rows // count
    # Even steps would keep meeting the same hour in hourly data.
    leeway = (draw(WORD(0), bounds[:-1]) >> WORD(32)).view(np.int64) * (bounds[1:] - bounds[:-1])
    return np.asarray(bounds[:-1] + (leeway >> 32))


class FeatureProfile(NamedTuple):
    """One feature's counts among the sampled training rows."""

    marks: Floats  #: some of a number's cuts in rising order, or the codes of common categories
    counts: Sums  #: the rows whose value is at most each cut, or that have each category
    n_missing: int
    n_rare: int  #: at most this many of all the training rows had a category to themselves


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts of a sample of the training rows by feature, and the spread of their predictions."""

    n_rows: int
    n_sampled: int
    features: Sums  #: the numbers of those that were counted, in rising order
    sizes: Sums  #: how many of the `marks` and `counts` belong to each
    n_missing: Sums
    n_rare: Sums
    marks: Floats
    counts: HostArray
    clocks: tuple[int, ...]  #: the features that only rose with the `timestamps`
    #: (2, outputs): the mean and standard deviation of the first outputs' predictions, if known.
    predictions: Floats

    @property
    def sampled_rows(self) -> Sums:
        """The numbers of the training rows that were counted."""
        return spread_rows(self.n_rows, self.n_sampled)

    def by_feature(self) -> dict[int, FeatureProfile]:
        """Return the counts of each feature that has any, by its number."""
        ends = self.sizes.cumsum()[:-1]
        marks, counts = np.split(self.marks, ends), np.split(self.counts.astype(np.int64), ends)
        parts = map(FeatureProfile, marks, counts, self.n_missing.tolist(), self.n_rare.tolist())
        return dict(zip(self.features.tolist(), parts, strict=False))

    def to_json(self) -> dict[str, Any]:
        """Return all but the `marks` and `counts`, which a model file holds as arrays."""
        arrays = {name: getattr(self, name).tolist() for name in (*_BY_FEATURE, "predictions")}
        return arrays | {"n_rows": self.n_rows, "n_sampled": self.n_sampled, "clocks": self.clocks}

    @classmethod
    def from_json(cls, stored: dict[str, Any], marks: Floats, counts: HostArray) -> Self:
        """Return the profile of a model file. `is_sound` says whether it may be used."""
        features, sizes, n_missing, n_rare = np.array([stored[n] for n in _BY_FEATURE], np.int64)
        return cls(
            n_rows=int(np.int64(stored["n_rows"])),
            n_sampled=int(stored["n_sampled"]),
            features=features,
            sizes=sizes,
            n_missing=n_missing,
            n_rare=n_rare,
            marks=marks,
            counts=counts,
            clocks=tuple(map(int, stored["clocks"])),
            predictions=np.array(stored["predictions"], np.float64).reshape(2, -1),
        )

    def is_sound(self, schema: Schema, n_outputs: int) -> bool:
        """Return whether the fields suit each other, and a model with these features."""
        features, sizes, n_features = self.features, self.sizes, len(schema.features)
        if not (
            0 < self.n_sampled <= self.n_rows
            and features.ndim == 1
            and ((features >= 0) & (features < n_features)).all()
            and ((sizes >= 0) & (sizes <= len(self.marks))).all()
            and sizes.sum() == len(self.marks) == len(self.counts)
            and ((self.n_missing >= 0) & (self.n_missing <= self.n_sampled)).all()
            and ((self.n_rare >= 0) & (self.n_rare <= self.n_rows)).all()
            and self.predictions.shape[1] <= n_outputs
            and np.isfinite(self.predictions).all()
        ):
            return False
        levels = schema.n_categories[features].repeat(sizes)
        fits = np.where(levels > 0, (self.marks >= 0) & (self.marks < levels), self.marks < np.inf)
        return bool((fits & (self.counts <= (self.n_sampled - self.n_missing).repeat(sizes))).all())

"""What a model remembers of its training rows, against which later rows are checked for drift."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple, Self

import numpy as np

from hedgerow._data import Schema
from hedgerow.interfaces import Floats, Sums

#: The fields that have a whole number for each feature.
_BY_FEATURE: Final = ("features", "sizes", "n_missing", "n_rare")


class FeatureProfile(NamedTuple):
    """One feature's counts among the training rows."""

    marks: Floats  #: some of a number's cuts in rising order, or the codes of common categories
    counts: Sums  #: the rows whose value is at most each cut, or that have each category
    n_missing: int
    n_rare: int  #: the categories that at most one row had


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts of the training rows by feature, and the spread of their predictions."""

    n_rows: int
    features: Sums  #: the numbers of those that were counted, in rising order
    sizes: Sums  #: how many of the `marks` and `counts` belong to each
    n_missing: Sums
    n_rare: Sums
    marks: Floats
    counts: Sums
    clocks: tuple[int, ...]  #: the features that only rose with the `timestamps`
    #: (2, outputs): the mean and standard deviation of the first outputs' predictions, if known.
    predictions: Floats

    def by_feature(self) -> dict[int, FeatureProfile]:
        """Return the counts of each feature that has any, by its number."""
        ends = self.sizes.cumsum()[:-1]
        marks, counts = np.split(self.marks, ends), np.split(self.counts, ends)
        parts = map(FeatureProfile, marks, counts, self.n_missing.tolist(), self.n_rare.tolist())
        return dict(zip(self.features.tolist(), parts, strict=False))

    def to_json(self) -> dict[str, Any]:
        """Return all but the `marks` and `counts`, which a model file holds as arrays."""
        arrays = {name: getattr(self, name).tolist() for name in (*_BY_FEATURE, "predictions")}
        return arrays | {"n_rows": self.n_rows, "clocks": self.clocks}

    @classmethod
    def from_json(cls, stored: dict[str, Any], marks: Floats, counts: Sums) -> Self:
        """Return the profile of a model file. `is_sound` says whether it may be used."""
        features, sizes, n_missing, n_rare = np.array([stored[n] for n in _BY_FEATURE], np.int64)
        return cls(
            n_rows=int(np.int64(stored["n_rows"])),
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
            self.n_rows > 0
            and features.ndim == 1
            and ((features >= 0) & (features < n_features)).all()
            and ((sizes >= 0) & (sizes <= len(self.marks))).all()
            and sizes.sum() == len(self.marks) == len(self.counts)
            and ((self.n_missing >= 0) & (self.n_missing <= self.n_rows)).all()
            and ((self.n_rare >= 0) & (self.n_rare <= self.n_rows)).all()
            and self.predictions.shape[1] <= n_outputs
            and np.isfinite(self.predictions).all()
        ):
            return False
        levels = schema.n_categories[features].repeat(sizes)
        fits = np.where(levels > 0, (self.marks >= 0) & (self.marks < levels), self.marks < np.inf)
        n_present = (self.n_rows - self.n_missing).repeat(sizes)
        return bool((fits & (self.counts >= 0) & (self.counts <= n_present)).all())

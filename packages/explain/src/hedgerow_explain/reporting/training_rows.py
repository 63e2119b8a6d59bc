"""What a model's counts tell of its training rows, and how the given rows compare with them."""

from typing import Final

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import Feature
from hedgerow.toolkit.profiles import FeatureProfile, Profile
from hedgerow_explain.drifting import drift
from hedgerow_explain.drifting.tally import Tally, counts_at
from hedgerow_explain.layout import Section
from hedgerow_explain.words import joined, percent, shortened

from .content import Chapter
from .encoded import EncodedModel
from .sample import Sample
from .values import Scale

_MOST_LISTED, _MOST_COMPARED = 10, 40
#: Rows are taken for training rows if new rows would match the counts so well this rarely: with
#: this standard normal deviate, and with differences of at most this share of the usual ones.
_TOO_LUCKY, _TOO_CLOSE = -4.0, 0.4
#: Counts that match exactly are enough if they have this many degrees of freedom.
_ENOUGH_TO_MATCH: Final = 3
#: Fewer given rows than this match any counts too easily.
_LEAST_ROWS: Final = 20


def usual_values(model: EncodedModel) -> list[Section]:
    """Return a table of what the leading columns held in training, if the model has counts."""
    if (profile := model.original.profile) is None:
        return []
    rows = []
    for place, own in _counted_columns(model, profile)[:_MOST_LISTED]:
        scale, n_known = Scale.of(model, place, own.marks), profile.n_rows - own.n_missing
        if len(own.marks) and n_known and not scale.feature.is_open:
            values = _values_text(scale, own.marks, own.counts / n_known)
            rows.append((scale.name, values, percent(own.n_missing / profile.n_rows)))
    title = f"The leading columns in the {counted(profile.n_rows, 'training row')}"
    return [Section(title, ("column", "values", "missing"), rows)] if rows else []


def _values_text(scale: Scale, marks: Floats, shares: Floats) -> str:
    """Return the commonest categories, or the cuts nearest to a tenth, a half and nine tenths."""
    if _are_counted_apart(scale.feature):
        commonest = np.argsort(-shares, kind="stable")[:3].tolist()
        return ", ".join(f"{scale.text(marks[at])} ({shares[at]:.0%})" for at in commonest)
    nearest = np.unique(np.abs(shares[:, None] - (0.1, 0.5, 0.9)).argmin(axis=0)).tolist()
    parts = (f"{shares[at]:.0%} up to {scale.text(marks[at])}" for at in nearest)
    return ", ".join(parts).replace("% up", "% of the rows up", 1)


def _are_counted_apart(feature: Feature) -> bool:
    """Return whether a feature's counts are of single categories, and not of all up to a cut."""
    return bool(feature.categories) and not feature.is_ordered


def changes(sample: Sample) -> list[Chapter]:
    """Return a chapter on the columns in which the given rows have drifted, if there are any."""
    if sample.model.original.profile is None:
        return []
    found = drift(sample.model.original, sample.X, as_frame=False)
    drifted = sorted(np.flatnonzero(found["drifted"]), key=lambda at: -found["score"][at])
    if not drifted:
        return []
    names = [found["column"][at] for at in drifted]
    rows = [(shortened(found["column"][at]), found["change"][at]) for at in drifted[:_MOST_LISTED]]
    note = f"and {len(drifted) - len(rows):,} more" * (len(drifted) > len(rows))
    chapter = Chapter(
        "How these rows differ from the training rows",
        "A model is less sure on rows unlike those that it learnt from. A large change often comes "
        "from a fault in the data, such as another unit.",
        tables=[Section("The columns that drifted", ("column", "change"), rows, note)],
        doubts=[f"The given rows differ from the training rows in {joined(names, 70)}."],
    )
    return [chapter]


def seem_to_be_training_rows(sample: Sample) -> bool:
    """Return whether the given rows match the training rows' counts better than new rows could."""
    model = sample.model.original
    if (profile := model.profile) is None or len(sample) < _LEAST_ROWS:
        return False
    # Hardly any other table has as many rows as were trained on and stopped by together.
    stopped_by = None if model.best_iteration is None else model.validation
    if stopped_by and sample.n_given == profile.n_rows + stopped_by.rows:
        return True
    compared = _counted_columns(sample.model, profile)[:_MOST_COMPARED]
    if compared and sample.n_given == profile.n_rows and not sample.is_whole:
        found, used = Tally.of(model, profile, sample.whole).features, sample.model.used
        return all(np.array_equal(found[used[at]].counts, own.counts) for at, own in compared)
    tests = [_chi_squared(sample, place, own, profile.n_rows) for place, own in compared]
    squares, freedom = np.sum([(0.0, 0), *tests], axis=0)
    if freedom < _ENOUGH_TO_MATCH:
        return False
    # Wilson and Hilferty's cube root makes a chi-squared statistic about normal.
    ratio, variance = squares / freedom, 2 / (9 * freedom)
    deviate = (np.cbrt(ratio) - 1 + variance) / np.sqrt(variance)
    return bool(ratio < 1e-12 or (ratio < _TOO_CLOSE and deviate < _TOO_LUCKY))


def _counted_columns(model: EncodedModel, profile: Profile) -> list[tuple[int, FeatureProfile]]:
    """Return the places and the counts of the input columns, from the one with the most gain."""
    counts, leading = profile.by_feature(), np.argsort(-model.gains, kind="stable")
    return [
        (place, counts[model.used[place]])
        for place in leading[np.isin(model.used[leading], profile.features)].tolist()
        if getattr(model.derivation(place), "kind", "spelled") == "spelled"
    ]


def _chi_squared(
    sample: Sample, place: int, trained: FeatureProfile, n_trained: int
) -> tuple[float, int]:
    """Return Pearson's statistic for a feature's counts in both sets of rows, and its freedom."""
    values = sample.column(place)
    are_apart = _are_counted_apart(sample.model.feature(place))
    given, usual = counts_at(trained.marks, values, are_apart), trained.counts
    if not are_apart:
        given, usual = np.diff(given, prepend=0), np.diff(usual, prepend=0)
    table: Floats = np.array(
        [[*given, len(values) - given.sum()], [*usual, n_trained - usual.sum()]], np.float64
    )
    table = table[:, table.sum(axis=0) > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(((table - expected) ** 2 / expected).sum()), table.shape[1] - 1

"""The steps of a fit that warn of doubtful columns, and that give the model its `Profile`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.derived import TextScores
from hedgerow._model import FittedModel
from hedgerow._model.profile import Profile
from hedgerow._model.suspects import Suspects
from hedgerow._params.config import Config
from hedgerow._train.fit import Fit
from hedgerow.interfaces import LEAF, BinnedTable, Floats, Sums

from .census import Census
from .counting import profile_of
from .identifiers import own_categories, own_numbers
from .leaks import leaks

#: Of a wider table, only the features that the trees split on are counted and checked.
_MOST_FEATURES: Final = 300

#: Gives `Profile.predictions` for a fit's rows, which have this table.
Moments = Callable[[Fit[Any], BinnedTable], Floats]


def with_category_suspects(fit: Fit[Config]) -> Fit[Config]:
    """Warn of identifiers among the categories, before they slow the fit down."""
    features, start = own_categories(fit), fit.start
    suspects = (Suspects("categories", _columns_of(start.schema, features)),) if features else ()
    for own in suspects:
        fit.job.warn(own.sentence(start.schema))
    if not (suspects or fit.init_model):
        return fit
    # What `init_model` noted was of other rows.
    return replace(fit, start=replace(start, suspects=suspects, profile=None))


def with_profile(fit: Fit[Any], model: FittedModel, moments: Moments) -> FittedModel:
    """Return the model with its profile and all its doubtful columns, and warn of the new ones."""
    features = _checked_features(fit, model)
    if fit.has_own_cuts:
        # Each tree knows one rank's rows, which must be like the others'. The most stand for all.
        ranks = fit.job.ranks
        root = int(np.argmax(ranks.allgather_objects(len(fit.train.labels))))
        ((profile, suspects),) = ranks.allgather_results(
            lambda: [_examine(fit.alone(), features, moments)] if ranks.rank == root else []
        )[root]
    else:
        profile, suspects = _examine(fit, features, moments)
    for own in suspects:
        fit.job.warn(own.sentence(model.schema))
    return replace(model, profile=profile, suspects=(*fit.start.suspects, *suspects))


def _checked_features(fit: Fit[Any], model: FittedModel) -> Sums:
    n_features, trees = len(model.schema.features), model.trees
    checked = np.arange(n_features)
    if n_features > _MOST_FEATURES:
        n_splits = np.bincount(trees.feature[trees.feature != LEAF], minlength=n_features)
        checked = np.flatnonzero(fit.job.ranks.allreduce(n_splits))
    # A combination moves only with its columns, which are what a reader can look into.
    columns = [at for own in model.schema.combinations for at in own.columns]
    return np.setdiff1d(
        np.union1d(checked, model.schema.places[columns]), model.schema.combined_features
    )


def _examine(fit: Fit[Any], features: Sums, moments: Moments) -> tuple[Profile, list[Suspects]]:
    schema, max_bin = fit.start.schema, fit.config.max_bin
    table = fit.train.bins(fit.layout, max_bin)
    census = Census(fit.layout, fit.train, table, features)
    profile = profile_of(census, moments(fit, table))

    identifiers = [own for own in own_numbers(census, schema, max_bin) if own not in profile.clocks]
    suspects = [Suspects("identifier", _columns_of(schema, identifiers))] if identifiers else []
    named, by_target = set(identifiers), dict[str | None, list[int]]()
    for target, feature in leaks(census, fit.start.targets):
        # A text score is fitted to the labels, so it is no fault if that succeeds.
        derivation, _ = schema.derived_features.get(feature, (None, None))
        if feature not in named and not isinstance(derivation, TextScores):
            named.add(feature)
            by_target.setdefault(target, []).append(feature)
    suspects += [Suspects("leak", _columns_of(schema, own), at) for at, own in by_target.items()]
    return profile, suspects


def _columns_of(schema: Schema, features: list[int]) -> tuple[int, ...]:
    """Return the positions of the input columns that these features are, or follow."""
    return tuple(np.unique(schema.places.searchsorted(features, "right") - 1).tolist())

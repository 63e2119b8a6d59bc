"""Parameters that name columns or targets, matched with the data before training starts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from hedgerow._data import Schema, Targets
from hedgerow._data.derived import Calendar, Combination, DaysBetween
from hedgerow._data.derived.combinations import PAIRED
from hedgerow._words import suggest
from hedgerow.interfaces import Flags, Floats, HostArray, ParameterError
from hedgerow.interfaces.numerics import ordered_sum

from .config import COLUMN_SHARES, TreeConfig


def signed_columns(choice: Any, schema: Schema) -> list[int]:
    """Return the positions of the columns to which `monotone_constraints` gives a sign."""
    signs = _by_position("monotone_constraints", choice, schema.names, len(schema), "column")
    return [column for column in sorted(signs) if np.any(signs[column])]


def monotone_signs(choice: Any, schema: Schema, targets: Targets) -> HostArray | None:
    """Return `monotone_constraints` as (features, targets) int8, or None if no sign is set."""
    name, signs = "monotone_constraints", np.zeros((len(schema), targets.n_columns), np.int8)
    for column, sign in _by_position(name, choice, schema.names, len(schema), "column").items():
        own = schema.columns[column]
        label = repr(own.name or column)
        if isinstance(sign, list) and len(sign) != targets.n_columns:
            raise ParameterError(
                f"{name} has {len(sign)} signs for column {label}, "
                f"but there are {targets.n_columns} targets."
            )
        signs[column] = sign
        if signs[column].any() and (own.categories or own.is_open) and not own.is_ordered:
            raise ParameterError(
                f"{name} names column {label}, but categories have no order unless their type "
                "declares one, the same for all rows. Use pandas.Categorical(values, categories, "
                "ordered=True), polars.Enum or an ordered Arrow dictionary, or pass the column as "
                "plain numbers. An init_model must have had a sign for it too."
            )
    if signs.any() and targets.task == "multiclass":
        raise ParameterError(
            f"{name} is not for multiclass targets: a class's probability depends on all margins."
        )
    return signs if signs.any() else None


def signs_to_store(signs: HostArray | None, schema: Schema) -> Any:
    """Return the signs as JSON, whose keys can only be names."""
    if signs is None:
        return None
    each = [own if len(set(own)) > 1 else own[0] for own in signs.tolist()]
    if schema.names is None:
        return each
    return {name: own for name, own in zip(schema.names, each, strict=True) if own}


def feature_groups(choice: Any, schema: Schema) -> Flags | None:
    """Return `interaction_constraints` as flags of the shape (groups, features).

    A derived feature is in the groups that have its columns. The key "derived" puts those of dates
    and text in "none", or with "calendar" puts calendar parts and the days between dates in all.
    """
    if choice is None:
        return None
    is_closed = isinstance(choice, Mapping)
    lists, rule = (choice["only"], choice.get("derived")) if is_closed else (choice, None)
    groups, places = np.zeros((len(lists), len(schema.features)), bool), schema.places
    for group, members in zip(groups, lists, strict=True):
        for key in members:
            at = _position("interaction_constraints", key, schema.names, len(schema), "column")
            group[places[at]] = True
    for number, (own, _) in schema.derived_features.items():
        if rule == "calendar" and isinstance(own, Calendar | DaysBetween):
            groups[:, number] = True
        elif rule != "none" or isinstance(own, Combination):
            groups[:, number] = groups[:, places[list(own.columns)]].all(axis=1)
    return np.vstack((np.zeros(groups.shape[1], bool), groups)) if is_closed else groups


#: A combination as the positions of two columns, with its operator between them.
Spelling: TypeAlias = tuple[int, str, int]


def combinations(config: TreeConfig, schema: Schema) -> list[Spelling]:
    """Return the combinations that `derived_features` lists, or raise if one cannot be made."""
    name, found = "derived_features", dict[Spelling, None]()
    for spelt in config.derived_features if isinstance(config.derived_features, list) else ():
        left, right = (
            _position(name, key, schema.names, len(schema), "column") for key in spelt[::2]
        )
        is_pair = spelt[1] == PAIRED
        columns = {at: schema.columns[at] for at in (left, right)}.values()
        if sum(own.is_unordered if is_pair else own.is_number for own in columns) < 2:
            raise ParameterError(
                f"{name} has {tuple(spelt)!r}, but {spelt[1]!r} needs two different columns of "
                f"{'categories' if is_pair else 'numbers'}."
            )
        if config.signs is not None and config.signs[schema.places[[left, right]]].any():
            raise ParameterError(
                f"{name} has {tuple(spelt)!r}, through which a prediction could move against its "
                "monotone_constraints. Leave out one of the two."
            )
        left, right = sorted((left, right)) if is_pair else (left, right)
        found[left, spelt[1], right] = None
    return list(found)


def spelled(wanted: Iterable[Spelling], schema: Schema) -> list[list[Any]]:
    """Return combinations as the value of `derived_features`."""
    keys = schema.names or range(len(schema))
    return [[keys[left], operator, keys[right]] for left, operator, right in wanted]


def column_shares(config: TreeConfig, n_features: int) -> dict[str, Any]:
    """Return a plain share for each ``{"nearest": share}``, which gives the nearest count."""
    shares, count = dict[str, float](), n_features
    for name in COLUMN_SHARES:
        share = getattr(config, name)
        if name in config.nearest_shares:
            share = shares[name] = max(1, int(share * count + 0.5)) / count
        count = max(1, int(share * count + 1e-9))
    return shares


def target_weights(choice: Any, targets: Targets) -> Floats | None:
    """Return each target's weight, with a mean of 1. One that a mapping leaves out is given 1."""
    if choice is None:
        return None
    name, weights = "target_weights", np.ones(targets.n_columns)
    if targets.task == "multiclass":
        raise ParameterError(f"{name} is not for multiclass targets: use sample_weight.")
    for at, weight in _by_position(name, choice, targets.names, len(weights), "target").items():
        weights[at] = weight
    if not weights.any():
        raise ParameterError(f"{name} must give some target a weight above zero.")
    weights /= weights.max()
    return np.asarray(weights / (ordered_sum(weights) / len(weights)))


def target_weights_to_store(choice: Any, targets: Targets) -> list[float] | None:
    """Return the user's weight for each target in turn."""
    given = _by_position("target_weights", choice, targets.names, targets.n_columns, "target")
    return [given.get(at, 1.0) for at in range(targets.n_columns)] if given else None


def class_weights(choice: Any, targets: Targets) -> Floats | str | None:
    """Return (targets, classes) weights, or how to balance them. A class left out weighs 1."""
    if choice is None or isinstance(choice, str):
        return choice
    each = choice if isinstance(choice, list) else [choice] * targets.n_columns
    if len(each) != targets.n_columns:
        raise ParameterError(
            f"class_weight has {len(each)} entries, but there are {targets.n_columns} targets."
        )
    classes = [0, 1] if (known := targets.given_classes()) is None else known.tolist()
    weights = np.ones((len(each), len(classes)))
    for own, given in zip(weights, each, strict=True):
        if not isinstance(given, Mapping):
            if len(given) != len(classes):
                raise ParameterError(f"class_weight must list all {len(classes)} classes.")
            given = dict(zip(classes, given, strict=True))
        own[:] = [given.get(label, 1.0) for label in classes]
        # A fold of the data may lack a class, which is no mistake if all others are named.
        if (unknown := given.keys() - set(classes)) and set(classes) - given.keys():
            raise ParameterError(f"class_weight names {unknown.pop()!r}, which is not a class.")
        if not own.any():
            raise ParameterError("class_weight must give some class a weight above zero.")
    return weights


def _by_position(
    parameter: str, choice: Any, names: Sequence[str] | None, count: int, noun: str
) -> dict[int, Any]:
    if choice is None:
        return {}
    if isinstance(choice, Mapping):
        found = {_position(parameter, key, names, count, noun): choice[key] for key in choice}
        if len(found) < len(choice):
            raise ParameterError(f"{parameter} names a {noun} twice.")
        return found
    if len(choice) != count:
        raise ParameterError(
            f"{parameter} has {len(choice)} entries, but there are {count} {noun}s."
        )
    return dict(enumerate(choice))


def _position(
    parameter: str, key: str | int, names: Sequence[str] | None, count: int, noun: str
) -> int:
    if isinstance(key, int) and 0 <= key < count:
        return key
    if isinstance(key, str) and names and key in names:
        return names.index(key)
    hint = suggest(key, names) if isinstance(key, str) and names else ""
    raise ParameterError(f"{parameter} names {key!r}, which is none of the {count} {noun}s.{hint}")

"""What a model's features, targets and values are called."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Final

from hedgerow import Model
from hedgerow.toolkit.models import Feature

_LONGEST_NAME: Final = 40
_EPOCH: Final = datetime(1970, 1, 1)


def feature_name(model: Model, feature: int) -> str:
    """Return the name of a feature that trees split on: a column's, or "weekday of opened"."""
    schema = model.schema
    name = schema.features[feature].name
    return schema.label(int(schema.places.searchsorted(feature))) if name is None else name


def target_labels(model: Model) -> list[Any]:
    """Return a label for each row of `target_importances`: a class as it was given, or a name."""
    targets = model.targets
    if targets.classes is not None:
        return list(targets.classes[targets.task == "binary" :].tolist())
    if targets.names is not None:
        return list(targets.names)
    return ["y"] if targets.n_columns == 1 else [f"y{at}" for at in range(targets.n_columns)]


def output_labels(model: Model) -> list[Any]:
    """Return a label for each output: its target's, with a suffix if that has several."""
    labels = target_labels(model)
    if not model.output_axis:
        return labels
    quantiles = [f"q{level}" for level in model.parameters["quantile_alpha"] or ()]
    spread = ["mean", "log_std"] if model.link == "reg:normal" else []
    ends = quantiles or spread or range(model.outputs_per_target)
    return [f"{label}_{end}" for label in labels for end in ends]


def shortened(text: object, longest: int = _LONGEST_NAME) -> str:
    """Return a text as one short line with both its ends, since names often differ at the last."""
    whole = str(text) or "''"
    if len(whole) > longest:
        end = longest // 3
        whole = f"{whole[: longest - end - 3]}...{whole[-end:]}"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in whole)


def joined(names: Sequence[object], room: int) -> str:
    """Return as many names as fit in about `room` letters, and a count of the rest."""
    fitting: list[str] = []
    for name in map(shortened, names):
        room -= len(name) + 2
        if fitting and room < 0:
            return f"{', '.join(fitting)} and {len(names) - len(fitting):,} more"
        fitting.append(name)
    return ", ".join(fitting)


def value_text(feature: Feature, value: Any) -> str:
    """Return a threshold or category as the column held it. Times are encoded in seconds."""
    if isinstance(value, str):
        return value
    with suppress(OverflowError):
        if feature.kind in ("datetime", "utc_datetime"):
            moment = str(_EPOCH + timedelta(seconds=value)).removesuffix(" 00:00:00")
            return f"{moment} UTC" if feature.kind == "utc_datetime" else moment
        if feature.kind in ("duration", "time"):
            return ("-" if value < 0 else "") + str(timedelta(seconds=abs(value)))
    return str(value) if feature.categories else number(value, 6)


def number(value: float, digits: int) -> str:
    """Format a number with so many significant digits, or with enough to reach the hundredths."""
    if 1 <= abs(value) < 1e15:
        digits = max(digits, int(math.log10(abs(value))) + 3)
    return f"{value + 0.0:.{digits}g}"


def percent(share: float) -> str:
    """Format a share as a percentage, which reads as zero only if it is."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"

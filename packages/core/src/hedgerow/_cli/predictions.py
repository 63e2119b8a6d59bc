"""A model's predictions as a table with named columns."""

import math
from typing import Any

import pyarrow as pa

from hedgerow._cli.reading.shape import Shape


def prediction_table(model: Any, features: Any, proba: bool) -> pa.Table:
    """A column per target, per quantile of each, or per class for a target's probabilities."""
    shape = Shape.of_model(model)
    names = shape.target_names
    values = model.predict_proba(features) if proba else model.predict(features)
    if shape.targets.are_intervals and not proba:
        values = values.astype(str)
    columns = values.reshape(len(values), math.prod(values.shape[1:])).T
    if isinstance(levels := getattr(model, "quantile_alpha", None), list):
        names = [f"{name}_q{level}" for name in names for level in levels]
    if proba and shape.targets.classes is not None:
        names = [f"{names[0]}_{_spelt(label)}" for label in shape.targets.classes.tolist()]
    return pa.table(list(map(pa.array, columns)), names=names)


def _spelt(label: object) -> str:
    """A class label as text, spelt as in a column of predictions."""
    return str(pa.scalar(label).cast(pa.string()).as_py())

"""A model's predictions as a table with named columns."""

from typing import Any

import pyarrow as pa

from hedgerow._cli.reading.shape import Shape


def prediction_table(model: Any, features: Any, proba: bool) -> pa.Table:
    """A column per target, or per class for the probabilities of a single target."""
    shape = Shape.of_model(model)
    names = shape.target_names
    values = model.predict_proba(features) if proba else model.predict(features)
    columns = [values] if values.ndim == 1 else values.T
    if proba and shape.targets.classes is not None:
        names = [f"{names[0]}_{_spelt(label)}" for label in shape.targets.classes.tolist()]
    return pa.table(list(map(pa.array, columns)), names=names)


def _spelt(label: object) -> str:
    """A class as it is written in a column of predictions."""
    return str(pa.scalar(label).cast(pa.string()).as_py())

"""SHAP values in the user's units."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, Features, Floats, HostArray, ModelFileError, TreeBackend
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.toolkit.models import Schema, by_output, model_of, open_backend

from .arguments import optional_library, position_of
from .covers import expected_sum
from .words import output_labels, value_text


@dataclass(frozen=True, eq=False)
class ShapValues:
    """``values.sum(axis=1) + base_values`` is each row's margin, or a forest's prediction."""

    values: Floats  #: (rows, columns, outputs), with the input columns in their order in training
    base_values: Floats  #: (rows, outputs)
    feature_names: list[str]
    output_names: list[Any]  #: the targets' names, or the classes as they were given
    _features: Features = field(repr=False)
    _schema: Schema = field(repr=False)

    def to_shap(self, output: Any = None) -> Any:
        """Return one output as a `shap.Explanation`, for that package's plots.

        `output` is one of `output_names` or its position. With a single output it may be left out.
        """
        alone = output is None and len(self.output_names) == 1
        at = 0 if alone else position_of("output", output, self.output_names)
        shap = optional_library("shap")
        data = self._features.toarray() if is_sparse(self._features) else self._features
        return shap.Explanation(
            self.values[:, :, at],
            self.base_values[:, at],
            data=data,
            display_data=_readable(self._schema, data),
            feature_names=self.feature_names,
        )


def shap_values(model: Any, X: Any, *, base_margin: Any = None) -> ShapValues:
    """Return each feature's part in each output for each row, by exact path-dependent TreeSHAP.

    The result's `values`, (rows, features, outputs), and `base_values`, (rows, outputs), add up to
    `predict_margin`, or to a forest's predicted values or probabilities. A binary classifier has
    one output, for its second class. `base_margin` goes into the base values.
    """
    fitted = model_of(model)
    if _lacks_covers(fitted):
        raise ModelFileError(
            "SHAP values need the share of the training rows that reached each node, and the "
            "XGBoost release that saved this model left those out for vector leaves. Train it "
            "again, with Hedgerow or a later XGBoost."
        )
    features, offsets = fitted.encode_with_offsets(X, base_margin)
    n_rows, n_outputs = features.shape[0], len(fitted.base_margin)
    scale, centre = fitted.scaling.scale, fitted.scaling.centre
    base_values = np.tile(fitted.base_margin * scale + centre, (n_rows, 1))
    if offsets is not None:
        base_values += offsets

    backend = open_backend(fitted.backend or "cpu", fitted.n_jobs)
    if type(backend).write_shap_values is TreeBackend.write_shap_values:
        backend = open_backend("cpu", fitted.n_jobs)
    leaf_scales = scale / fitted.used_rounds if fitted.aggregation == "mean" else scale
    schema = fitted.schema
    values = np.zeros((n_rows, len(schema.features), n_outputs))
    for outputs, trees in by_output(fitted.rounds(0, fitted.used_rounds), n_outputs):
        backend.write_shap_values(trees, leaf_scales[outputs], features, values[:, :, outputs])
        base_values[:, outputs] += expected_sum(trees) * leaf_scales[outputs]

    values, names = schema.by_column(values, axis=1), list(map(schema.label, range(len(schema))))
    inputs = features[:, schema.places[:-1]] if schema.derived else features
    return ShapValues(values, base_values, names, output_labels(fitted), inputs, schema)


def _lacks_covers(model: Model) -> bool:
    """Return whether the model was imported without statistics, and so has ones in their place."""
    if not model.offsets_replace_base:
        return False
    trees, is_split = model.trees, model.trees.feature != LEAF
    return bool(is_split.any() and (np.where(is_split, trees.gain, trees.cover) == 1).all())


def _readable(schema: Schema, data: HostArray) -> HostArray | None:
    """Return the features with names in place of category codes, or None if there are none."""
    if not (
        named := [at for at, own in enumerate(schema.columns) if own.categories or own.is_open]
    ):
        return None
    readable = data.astype(object)
    for at in named:
        column = schema.columns[at]
        other = "free text" if column.is_open else "missing"
        readable[:, at] = [
            other if np.isnan(code) else value_text(column, column.categories[int(code)])
            for code in data[:, at].tolist()
        ]
    return readable

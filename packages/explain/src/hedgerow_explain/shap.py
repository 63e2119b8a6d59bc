"""SHAP values in the user's units."""

from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import (
    LEAF,
    DataError,
    Features,
    Floats,
    ModelFileError,
    TreeBackend,
)
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import Schema, by_output, free_memory, model_of, open_backend

from .arguments import optional_library, position_of
from .covers import expected_sum
from .shap_data import plotted_cells
from .words import output_labels

#: Derived features get their values a run of rows at a time, of about this many cells, since they
#: may far outnumber the columns.
_RUN_CELLS: Final = 2**23


@dataclass(frozen=True, eq=False)
class ShapValues:
    """A row's `values` and `base_values` add up to its margin, or to a forest's prediction."""

    #: (rows, columns, outputs), with the input columns in their order in training. Interaction
    #: values are (rows, columns, columns, outputs).
    values: Floats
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
        features = self._features.toarray() if is_sparse(self._features) else self._features
        data, labels = plotted_cells(self._schema, features)
        return shap.Explanation(
            self.values[..., at],
            self.base_values[:, at],
            data=data,
            display_data=labels,
            feature_names=self.feature_names,
        )


def shap_values(
    model: Any, X: Any, *, base_margin: Any = None, interactions: bool = False
) -> ShapValues:
    """Return each feature's part in each output for each row, by exact path-dependent TreeSHAP.

    The result's `values`, (rows, features, outputs), and `base_values`, (rows, outputs), add up to
    `predict_margin`, or to a forest's predicted values or probabilities. A binary classifier has
    one output, for its second class. `base_margin` goes into the base values.

    With `interactions`, `values` is (rows, features, features, outputs). Two features share their
    interaction equally, the diagonal has the main effects, and a sum over either axis of features
    gives the SHAP values.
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
    schema, n_axes = fitted.schema, 2 if interactions else 1
    run_rows = max(1, _RUN_CELLS // (len(schema.features) ** n_axes * n_outputs))
    _check_memory(schema, n_rows, run_rows, n_axes, n_outputs)
    scale, centre = fitted.scaling.scale, fitted.scaling.centre
    base_values = np.tile(fitted.base_margin * scale + centre, (n_rows, 1))
    if offsets is not None:
        base_values += offsets

    leaf_scales = scale / fitted.used_rounds if fitted.aggregation == "mean" else scale
    parts = list(by_output(fitted.rounds(0, fitted.used_rounds), n_outputs))
    for outputs, trees in parts:
        base_values[:, outputs] += expected_sum(trees) * leaf_scales[outputs]
    write = _method(fitted, "write_shap_interactions" if interactions else "write_shap_values")

    def by_feature(rows: Features) -> Floats:
        values = np.zeros((rows.shape[0], *[rows.shape[1]] * n_axes, n_outputs))
        for outputs, trees in parts:
            write(trees, leaf_scales[outputs], rows, values[..., outputs])
        return values

    if schema.derived:
        values = np.empty((n_rows, *[len(schema)] * n_axes, n_outputs))
        for start in range(0, n_rows, run_rows):
            run = slice(start, start + run_rows)
            values[run] = _by_column(schema, by_feature(features[run]))
    else:
        values = by_feature(features)

    names = list(map(schema.label, range(len(schema))))
    return ShapValues(values, base_values, names, output_labels(fitted), features, schema)


def _method(model: Model, name: str) -> Any:
    """Return an optional method of the model's back end, or the CPU's if that has none."""
    backend = open_backend(model.backend or "cpu", model.n_jobs)
    if getattr(type(backend), name) is getattr(TreeBackend, name):
        backend = open_backend("cpu", model.n_jobs)
    return getattr(backend, name)


def _by_column(schema: Schema, values: Floats) -> Floats:
    """Add up values by input column. Two features of one column interact on its diagonal."""
    totals = schema.by_column(values, axis=1)
    if values.ndim == 3:
        return totals
    totals = schema.by_column(totals, axis=2)
    # A pair's two cells were added up in different orders.
    return (totals + totals.swapaxes(1, 2)) / 2


def _check_memory(schema: Schema, n_rows: int, run_rows: int, n_axes: int, n_outputs: int) -> None:
    """Raise if the result and a run of derived features' values would not fit in memory."""
    n_cells = n_rows * len(schema) ** n_axes
    if schema.derived:
        n_cells += min(n_rows, run_rows) * len(schema.features) ** n_axes
    if (needed := 8 * n_cells * n_outputs) > (free := free_memory(None, 1)):
        fitting = int(n_rows * free / needed)
        remedy = f"Explain well under {counted(fitting, 'row')} at a time."
        raise DataError(
            f"The {'interaction' if n_axes == 2 else 'SHAP'} values of {counted(n_rows, 'row')} "
            f"with {counted(len(schema), 'column')} and {counted(n_outputs, 'output')} take "
            f"{needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. "
            + (remedy if fitting > 1 else "Use a model with fewer columns or outputs.")
        )


def _lacks_covers(model: Model) -> bool:
    """Return whether the model was imported without statistics, and so has ones in their place."""
    if not model.offsets_replace_base:
        return False
    trees, is_split = model.trees, model.trees.feature != LEAF
    return bool(is_split.any() and (np.where(is_split, trees.gain, trees.cover) == 1).all())

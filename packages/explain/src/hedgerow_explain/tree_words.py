"""What the boxes of a drawn tree say."""

import textwrap
from collections.abc import Sequence
from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Floats, Trees
from hedgerow.toolkit.models import Feature

from .words import feature_name, joined, number, output_labels, shortened, value_text

_LINE: Final = 28
_OUTPUTS_PER_LEAF: Final = 3


def question(model: Model, tree: Trees, node: int) -> tuple[str, tuple[str, str]]:
    """Return a split's question, and the answers that lead to its left and its right child."""
    feature = int(tree.feature[node])
    column, name = model.schema.features[feature], shortened(feature_name(model, feature), _LINE)
    answers, missing_side = ["yes", "no"], 0 if tree.missing_left[node] else 1
    if tree.n_words[node]:
        named = tree.categories_left(node, len(column.categories))
        if 2 * np.count_nonzero(named) > len(named):
            named, answers = ~named, answers[::-1]
        values = [
            value_text(column, column.categories[at]) for at in np.flatnonzero(named).tolist()
        ]
        splits_values = bool(values)
        members = textwrap.fill(f"{{{joined(values, 3 * _LINE)}}}", _LINE, break_on_hyphens=False)
        test = f"in {members}"
    else:
        splits_values = tree.threshold[node] != np.inf
        test = _comparison(column, float(tree.threshold[node]))

    if splits_values:
        answers[missing_side] += ", missing"
    else:
        test, answers = "is missing", ["no", "yes"] if missing_side else ["yes", "no"]
    gap = " " if len(name) + len(test) < _LINE else "\n"
    return f"{name}{gap}{test}", (answers[0], answers[1])


def _comparison(column: Feature, threshold: float) -> str:
    """Return a test that holds for the rounded threshold too: one just under 2 reads "< 2"."""
    if column.is_ordered:
        highest = column.categories[int(np.clip(threshold, 0, len(column.categories) - 1))]
        return f"≤ {shortened(value_text(column, highest), _LINE)}"
    bound = value_text(column, threshold)
    with np.errstate(over="ignore"):
        rounded_up = (
            column.kind == "number" and min(float(bound), float(np.float32(bound))) > threshold
        )
    return f"{'<' if rounded_up else '≤'} {bound}"


class LeafText:
    """Writes the text for a leaf's values on some outputs, in the user's units."""

    def __init__(self, model: Model, outputs: Sequence[int]) -> None:
        self._model = model
        labels = output_labels(model)
        self._names = [f"{shortened(labels[output], _LINE)}: " for output in outputs]
        self._scale = model.scaling.scale[outputs]
        self._centre = model.scaling.centre[outputs]

    def words(self, leaf: Floats) -> str:
        """Return a forest's leaf as a prediction, and a boosted one as a signed step."""
        averages, steps = self._model.aggregation == "mean", leaf * self._scale
        order = np.arange(len(leaf))
        if len(leaf) > _OUTPUTS_PER_LEAF:
            # Targets are compared in their scaled units, and classes by how far they are raised.
            size = np.abs(leaf) if self._model.targets.task == "regression" else leaf
            order = np.argsort(-size, kind="stable")[:_OUTPUTS_PER_LEAF]
        lines = [
            self._names[at]
            + (number(steps[at] + self._centre[at], 4) if averages else f"{steps[at]:+.4g}")
            for at in order
        ]
        rest = len(leaf) - len(order)
        return "\n".join(lines) + (f"\nand {rest:,} more" if rest else "")

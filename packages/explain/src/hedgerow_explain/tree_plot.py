"""A picture of one tree, with its root on the left."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import LEAF, Floats, ParameterError, Trees
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import model_of

from .arguments import checked_count, checked_limit, position_of
from .covers import cover_shares
from .plots import MOST_ROWS, PLAIN, new_axes
from .tree_words import LeafText, question
from .words import percent, target_labels

_FONT_POINTS: Final = 9.0
_DEEPEST: Final = 32

#: Lengths are in units of the font's size.
_PADDING: Final = 0.4
_ROW_GAP: Final = 0.7
_COLUMN_GAP: Final = 8.5

_SPLIT_COLOUR, _LEAF_COLOUR, _CUT_COLOUR = "#e3edf7", "#e2f1e0", "#eeeeee"


@dataclass
class _Box:
    text: str
    colour: str
    depth: int
    children: list[tuple[str, "_Box"]]  #: each with the answer that leads to it
    y: float = 0.0


def plot_tree(
    model: Any, tree: int = 0, *, target: Any = None, max_depth: int | None = 4, ax: Any = None
) -> Any:
    """Draw one tree down to `max_depth`, and return the matplotlib axes.

    Trees are numbered as in `apply`. Leaves show their three leading outputs, or those of
    `target`: a name, a position or a class. Then `tree` counts only the trees that add to it.
    """
    fitted = model_of(model)
    number, outputs = _choose(fitted, checked_count(0, "tree", tree), target)
    boxes = _boxes(fitted, number, outputs, checked_limit("max_depth", max_depth))
    own_figure = ax is None
    ax = new_axes(1, 1) if own_figure else ax
    ax.set_axis_off()
    _draw(ax, boxes, own_figure)
    return ax


def _choose(model: Model, tree: int, target: Any) -> tuple[int, range]:
    """Return the tree's number among all the model's, and the outputs to show."""
    outputs = range(len(model.base_margin))
    if target is not None:
        first = position_of("target", target, target_labels(model)) * model.outputs_per_target
        outputs = outputs[first : first + model.outputs_per_target]
    per_round = 1 if model.trees_per_round == 1 else len(outputs)
    if tree >= model.n_rounds * per_round:
        raise ParameterError(f"tree must be below {model.n_rounds * per_round:,}, not {tree:,}.")
    if model.trees_per_round == 1:
        return tree, outputs
    round_number, at = divmod(tree, per_round)
    return round_number * model.trees_per_round + outputs[at], outputs[at : at + 1]


def _boxes(model: Model, number: int, outputs: range, max_depth: int | None) -> list[_Box]:
    """Return the boxes to draw: children before parents, and childless ones from the top down."""
    tree = model.trees.between(number, number + 1)
    values = tree.values if model.trees_per_round > 1 else tree.values[:, outputs]
    leaves, shares, boxes = LeafText(model, outputs), cover_shares(tree), list[_Box]()

    def visit(node: int, depth: int) -> _Box:
        if depth > _DEEPEST or len(boxes) >= 2 * MOST_ROWS:
            raise ParameterError(
                f"A picture has room for {MOST_ROWS} leaves and {_DEEPEST} levels: lower max_depth."
            )
        children = []
        if tree.feature[node] == LEAF:
            text, colour = leaves.words(values[tree.leaf_offsets[node]]), _LEAF_COLOUR
        elif depth == max_depth:
            text, colour = counted(_splits_from(tree, node), "more split"), _CUT_COLOUR
        else:
            (text, answers), colour = question(model, tree, node), _SPLIT_COLOUR
            sides = (0, 1) if answers[0].startswith("yes") else (1, 0)
            children = [(answers[i], visit(tree.left[node] + i, depth + 1)) for i in sides]
        boxes.append(_Box(f"{text}\ncover {percent(shares[node])}", colour, depth, children))
        return boxes[-1]

    visit(0, 0)
    return boxes


def _splits_from(tree: Trees, node: int) -> int:
    """Return the number of splits at and below a node."""
    count, nodes = 0, np.array([node])
    while (left := tree.left[nodes[tree.feature[nodes] != LEAF]]).size:
        count, nodes = count + len(left), np.concatenate((left, left + 1))
    return count


def _draw(ax: Any, boxes: list[_Box], resize: bool) -> None:
    """Measure the texts, then fit the figure to them, or else the font to the axes."""
    style = {"fontsize": _FONT_POINTS, "color": "black", "va": "center", **PLAIN}
    texts = [ax.text(0, 0, box.text, in_layout=False, **style) for box in boxes]
    pixels = _FONT_POINTS * ax.figure.dpi / 72
    sizes = np.array([text.get_window_extent().size for text in texts]) / pixels + 2 * _PADDING
    widths = np.zeros(max(box.depth for box in boxes) + 1)
    np.maximum.at(widths, [box.depth for box in boxes], sizes[:, 0])
    starts = np.concatenate(([0], np.cumsum(widths + _COLUMN_GAP)))
    _place(boxes, sizes[:, 1])

    ys = np.array([box.y for box in boxes])
    top, bottom = (ys - sizes[:, 1] / 2).min() - _ROW_GAP, (ys + sizes[:, 1] / 2).max() + _ROW_GAP
    span = np.array([starts[-1] - _COLUMN_GAP + 2 * _ROW_GAP, bottom - top])
    points = _FONT_POINTS
    if resize:
        ax.figure.set_size_inches(span * points / 72 + 0.1)
    else:
        points *= min(1, *(ax.get_window_extent().size / (span * pixels)))
    ax.set(xlim=(-_ROW_GAP, span[0] - _ROW_GAP), ylim=(bottom, top))

    for box, text, y in zip(boxes, texts, ys, strict=True):
        frame = {"boxstyle": f"round,pad={_PADDING}", "fc": box.colour, "ec": "grey", "lw": 0.6}
        text.set(position=(starts[box.depth] + _PADDING, y), fontsize=points, bbox=frame)
        for answer, child in box.children:
            end, level = starts[child.depth], child.y
            fork = end - _COLUMN_GAP + 1.5
            xs = [starts[box.depth] + _PADDING, fork, fork, end + _PADDING]
            ax.plot(xs, [y, y, level, level], color="grey", linewidth=0.8)
            ax.text(fork + 0.4, level, answer, fontsize=0.85 * points, va="bottom", in_layout=False)


def _place(boxes: list[_Box], heights: Floats) -> None:
    """Put each parent midway between its children, and each box below the last of its column."""
    floors = np.zeros(max(box.depth for box in boxes) + 1)
    last_leaf = 0.0
    for box, height in zip(boxes, heights, strict=True):
        if box.children:
            wanted = sum(child.y for _, child in box.children) / 2
        else:
            wanted = last_leaf + height / 2
        box.y = max(wanted, floors[box.depth] + height / 2)
        floors[box.depth] = box.y + height / 2 + _ROW_GAP
        if not box.children:
            last_leaf = floors[box.depth]

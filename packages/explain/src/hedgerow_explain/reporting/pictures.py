"""The look of the report's plots, and their way into the page."""

import io
import threading
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import wrap
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.toolkit import quantity
from hedgerow_explain.arguments import optional_library
from hedgerow_explain.words import shortened

from .content import Picture

#: These can be told apart with the common kinds of colour blindness.
GREEN, ORANGE, BLUE, PURPLE, GREY = "#1b7f5c", "#d9730d", "#3a6fc4", "#a04a9b", "#7a828a"

_STYLE: Final = {
    "axes.prop_cycle": f"cycler(color={[GREEN, ORANGE, BLUE, PURPLE]})",
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8.5,
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # The browser draws the texts, and has fonts for every script.
    "svg.hashsalt": "hedgerow",  # The same report then has the same bytes.
    "text.parse_math": False,
}
_WIDTH, _HEIGHT = 3.9, 2.8
_IN_LEGEND: Final = "in-legend"
_NO_METADATA: Final = dict.fromkeys(("Creator", "Date", "Format", "Type"))

#: matplotlib's settings are global, so two threads must not draw reports at once.
_DRAWING: Final = threading.Lock()


@contextmanager
def drawing() -> Iterator[None]:
    """Use the report's style in place of the user's. All plots are made and drawn in this block."""
    style = optional_library("matplotlib.style")
    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's own font only measures the texts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def new_plot(x_label: str = "", y_label: str = "", *, shares: str = "") -> Any:
    """Return the axes of a new figure. `shares` has "x", "y" or both, for axes in percent."""
    figure = optional_library("matplotlib.figure").Figure((_WIDTH, _HEIGHT), layout="constrained")
    ax = figure.add_subplot()
    for name, axis, label, room in (("x", ax.xaxis, x_label, 46), ("y", ax.yaxis, y_label, 34)):
        axis.set_label_text("\n".join(wrap(label and shortened(label, 2 * room - 12), room)))
        axis.set_major_formatter(_percent_tick if name in shares else _number_tick)
        axis.get_major_locator().set_params(nbins=6, steps=[1, 2, 5, 10])
    return ax


def picture(ax: Any, title: str, note: str = "") -> Picture:
    """Draw a finished plot as SVG, with a legend above it if it has `named` lines."""
    if lines := [line for line in ax.lines if line.get_gid() == _IN_LEGEND]:
        _add_legend(ax.figure, lines)
    _make_room_for_numbers(ax)
    ax.figure.savefig(svg := io.BytesIO(), format="svg", metadata=_NO_METADATA)
    return Picture(title, f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}", note)


def _add_legend(figure: Any, lines: list[Any]) -> None:
    """Add a legend with as many columns as fit."""
    for n_columns in sorted({len(lines), min(2, len(lines)), 1}, reverse=True):
        # A legend would pass over a label that starts with an underscore, as a user's may.
        legend = figure.legend(
            lines, [" "] * len(lines), loc="outside upper center", ncols=n_columns
        )
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set_text(line.get_label())
        if n_columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def _make_room_for_numbers(ax: Any) -> None:
    """Use fewer ticks on the horizontal axis if their numbers would touch."""
    if isinstance(
        locator := ax.xaxis.get_major_locator(), optional_library("matplotlib.ticker").MaxNLocator
    ):
        write = ax.xaxis.get_major_formatter()
        longest = max(len(write(tick, 0)) for tick in locator())
        room = 54 - max((len(label.get_text()) for label in ax.get_yticklabels()), default=0)
        locator.set_params(nbins=int(np.clip(room // (longest + 2), 2, 6)))


def named(label: object) -> dict[str, str]:
    """Return the properties that put a line in the legend under this label, if any."""
    return {"label": shortened(label, 26), "gid": _IN_LEGEND} if label else {}


def add_diagonal(ax: Any) -> None:
    """Draw the line on which both axes agree, and give them the same range."""
    limits = (*ax.get_xlim(), *ax.get_ylim())
    ends = min(limits), max(limits)
    ax.plot(ends, ends, color=GREY, linestyle="--", linewidth=1, zorder=1)
    ax.set(xlim=ends, ylim=ends)


def add_histogram(ax: Any, values: Floats, weights: Floats | None = None) -> None:
    """Draw each range's share of the values. The outer ranges take in the most extreme 1%."""
    values = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    # NumPy cannot cut a range that is as narrow as the values' rounding.
    margin = 1e-9 * np.abs(values).max() or 0.5
    edges = np.linspace(values.min() - margin, values.max() + margin, min(31, 6 + len(values) // 8))
    counts, _ = np.histogram(values, edges, weights=weights)
    ax.stairs(counts / counts.sum(), edges, fill=True, color=GREEN, alpha=0.8)


def name_rows(ax: Any, names: Sequence[object]) -> None:
    """Label the places 0, 1, 2 and so on of the vertical axis, from the top."""
    ax.set_yticks(range(len(names)), [shortened(name, 26) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def _percent_tick(value: float, _: object) -> str:
    return f"{round(100 * value, 10) + 0.0:.6g}%"


def _number_tick(value: float, _: object) -> str:
    return quantity(value, 10)

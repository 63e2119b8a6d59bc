"""The chapter on a survival model: what happened to groups of rising risk."""

from typing import Final

import numpy as np

from hedgerow.toolkit import counted, quantity
from hedgerow.toolkit.scoring import Rows
from hedgerow_explain.layout import Section

from .bins import bins_of
from .classes import add_calibration
from .content import Chapter
from .kaplan_meier import chances_of_lasting, times_and_events
from .outcomes import Outcomes
from .pictures import named, new_plot, picture

_GROUP_NAMES: Final = {
    1: ["all rows"],
    2: ["lower risk", "higher risk"],
    3: ["lowest risk", "middle risk", "highest risk"],
    4: ["lowest risk", "lower risk", "higher risk", "highest risk"],
}
_N_TIMES: Final = 120
#: A group's predicted curve is the mean of at most so many rows' curves.
_CURVE_ROWS: Final = 2_000


def survival(outcomes: Outcomes, rows: Rows) -> Chapter:
    """Return the chapter. A model with no baseline hazard gets only the observed curves."""
    sample, model = outcomes.sample, outcomes.sample.model
    times, has_event = times_and_events(rows)
    weights = sample.row_weights
    groups = bins_of(sample.outputs[:, 0], int(np.clip(has_event.sum() // 20, 2, 4)))
    baseline = model.original.baseline
    last = np.inf if baseline is None else baseline[-1, 0]
    ax, table = new_plot("time", "share still without the event", shares="y"), []
    for code, name in enumerate(_GROUP_NAMES[len(groups)]):
        own = np.flatnonzero(groups.codes == code)
        # The last few rows would make the curve jump.
        steps = np.linspace(0, np.quantile(times[own], 0.97), _N_TIMES)
        observed = chances_of_lasting(times[own], has_event[own], weights[own], steps)
        (line,) = ax.step(steps, observed, where="post", **named(name))
        halved = f"later than {quantity(steps[-1])}"
        if observed[-1] <= 0.5:
            exact = np.sort(times[own])
            lasting = chances_of_lasting(times[own], has_event[own], weights[own], exact)
            halved = quantity(exact[(lasting <= 0.5).argmax()])
        table.append((name, f"{len(own):,}", f"{has_event[own].sum():,}", halved))
        if outcomes.horizon is not None:
            some, steps = own[:: len(own) // _CURVE_ROWS + 1], steps[steps <= last]
            margins = None if sample.margins is None else sample.margins[some]
            curves = model.plain.predict_survival(sample.features[some], steps, base_margin=margins)
            mean = np.average(curves, axis=0, weights=weights[some])
            ax.plot(steps, mean, "--", color=line.get_color(), linewidth=1)
    ax.set_ylim(0, 1.02)
    note = "Solid lines show what happened, and lie far apart if the model tells risks apart well."
    note += " Dashed lines show what it predicted." * (outcomes.horizon is not None)
    chapter = Chapter(
        "Survival by group of risk",
        f"These rows have {counted(int(has_event.sum()), 'event')}. The others were censored: they "
        "had no event for as long as they were followed. Times are in the unit of the labels.",
        [picture(ax, "Do high risks have their events sooner?", note)],
        [Section("The groups", ("group", "rows", "events", "half have had it by time"), table)],
    )
    assert rows.bounds is not None
    if (rows.bounds[has_event, 0] < rows.bounds[has_event, 1]).any():
        chapter.text += " An event between two times is drawn at their middle."
    if outcomes.observed is not None:
        is_known = outcomes.weights > 0
        known = (a[is_known] for a in (outcomes.predicted, outcomes.observed, outcomes.weights))
        chances, truths, shares = known
        add_calibration(chapter, chances, truths, shares, outcomes.title(0), "share that had it")
    return chapter

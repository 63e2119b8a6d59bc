"""The observed chance of lasting, from times of which some are censored."""

import numpy as np

from hedgerow.interfaces import Flags, Floats
from hedgerow.toolkit.scoring import Rows


def times_and_events(rows: Rows) -> tuple[Floats, Flags]:
    """Return each row's time and whether it had its event. An interval counts at its middle."""
    assert rows.bounds is not None
    lower, upper = rows.bounds.T
    has_event = upper < np.inf
    return np.where(has_event, lower / 2 + upper / 2, lower), has_event


def chances_of_lasting(times: Floats, has_event: Flags, weights: Floats, past: Floats) -> Floats:
    """Return Kaplan and Meier's estimate of the chance of no event up to each time in `past`."""
    steps, places = np.unique(times, return_inverse=True)
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    chances = np.cumprod(1 - np.bincount(places, weights * has_event) / at_risk)
    return np.append(1.0, chances)[steps.searchsorted(past, "right")]

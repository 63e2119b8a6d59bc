"""From a survival model's margins to curves and median times."""

from typing import Any

import numpy as np

from hedgerow._objectives.aft import AcceleratedFailure
from hedgerow._objectives.hosted import HostMath
from hedgerow._objectives.noise import LOG_LN2
from hedgerow.interfaces import ArrayOps, DataError, Floats, ParameterError

from .fitted import FittedModel


class SurvivalCurves:
    """The curves of a Cox or an AFT model, which a row's margin shifts."""

    def __init__(self, model: FittedModel, ops: ArrayOps) -> None:
        self._link, self._ops, self._math = model.link_objective, ops, HostMath(ops)
        if model.baseline is not None:
            self._steps, self._log_hazards = model.baseline.T
            # A repeated last time marks the end of the follow-up. A file need not have one.
            has_end = len(self._steps) > 1 and self._steps[-1] == self._steps[-2]
            self._end = self._steps[-1] if has_end else np.inf
        elif not isinstance(self._link, AcceleratedFailure):
            raise ParameterError(
                "This model gives only risks: it has no baseline hazard. A survival:cox fit adds "
                "one when it ends, so resume a checkpoint with fit."
            )

    def at(self, margins: Floats, times: Floats) -> Floats:
        """Return the (rows, times) chances that the event comes after each time."""
        if isinstance(self._link, AcceleratedFailure):
            return self._link.survival(self._ops, margins, times)
        if (times > self._end).any():
            raise DataError(
                f"No training row was followed past time {self._end:.15g}, so a Cox model does not "
                f"know the chance of lasting to {times.max():.15g}. Ask for earlier times, or use "
                "objective='survival:aft', whose curves go on."
            )
        reached = self._steps.searchsorted(times, side="right")
        logs = margins[:, None] + np.append(0.0, self._log_hazards)[reached]
        chances = self._math.exp(-self._math.exp(logs.ravel())).reshape(logs.shape)
        return np.where(reached > 0, chances, 1.0)

    def medians(self, margins: Floats) -> Floats:
        """Return the time at which each row's curve falls to one half, or else infinity."""
        if isinstance(self._link, AcceleratedFailure):
            return self._math.exp(-margins)
        halfway = self._log_hazards.searchsorted(LOG_LN2 - margins)
        return np.asarray(np.append(self._steps, np.inf)[halfway])


def checked_times(times: Any) -> Floats:
    """Return the times at which a user asks for a curve, as a 1-D array."""
    values = np.atleast_1d(np.asarray(times))
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise DataError("times must be a number, or a list of numbers, in the unit of the labels.")
    if (wrong := ~(values >= 0)).any():
        at = int(wrong.argmax())
        raise DataError(f"times[{at}] is {values[at]:g}. A time must be 0 or more.")
    return values.astype(np.float64)

"""The estimator of times to an event that is not always seen."""

from functools import partial
from typing import Any

import numpy as np

from hedgerow._model.survival import SurvivalCurves, checked_times
from hedgerow.interfaces import Floats, HostArray

from .base import TreeEstimator
from .boosting import Boosting
from .tasks import lazy_on_clusters


class BoostingSurvival(Boosting):
    """Gradient-boosted trees for the time to an event. `y` comes from `hedgerow.censored`.

    It has the parameters and attributes of `BoostingRegressor`. The objective is "survival:cox" or
    "survival:aft". `docs/survival.md` has the details. `predict` gives risks, of which
    the higher is the sooner: Cox's hazard ratio, or one over AFT's median time.
    """

    def predict_survival(self, X: Any, times: Any, *, base_margin: Any = None) -> Floats:
        """Return the (rows, times) chances that the event comes after each of the times."""
        chances: Floats = self._survival(X, times=checked_times(times), base_margin=base_margin)
        return chances

    @lazy_on_clusters
    def _survival(self, X: Any, *, times: Floats, base_margin: Any = None) -> Floats:
        return self._fitted.predict_survival(X, times, base_margin=base_margin)

    @lazy_on_clusters
    def predict_time(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Return each row's median time, which is infinity if a Cox curve ends above one half."""
        return self._fitted.predict_time(X, base_margin=base_margin)

    def predict_survival_function(self, X: Any, *, base_margin: Any = None) -> HostArray:
        """Return each row's curve as a function of time, as scikit-survival's scorers ask."""
        margins = self.predict_margin(X, base_margin=base_margin)
        curves = self._fitted._survival_curves
        return np.array([partial(_curve, curves, own) for own in np.asarray(margins)], dtype=object)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Return the concordance of the risks with the order of the events."""
        values = self.evaluate(X, y, sample_weight, ["concordance"], base_margin=base_margin)
        return float(values["concordance"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags

    @property
    def _own_class(self) -> type[TreeEstimator]:
        return BoostingSurvival


def _curve(curves: SurvivalCurves, margin: float, times: Any) -> Any:
    return curves.at(np.array([margin]), checked_times(times)).reshape(np.shape(times))[()]

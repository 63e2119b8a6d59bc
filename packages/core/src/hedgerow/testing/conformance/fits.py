"""Small whole fits that between them use every part of the interfaces."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Final

import numpy as np
from scipy import sparse

import hedgerow as hr
from hedgerow._model import model_of
from hedgerow._model.checkpoints import model_bytes
from hedgerow.interfaces import Collective, Floats, HostArray, SingleRank

_N_ROWS: Final = 300


def _table() -> tuple[Floats, Floats]:
    """Return features (numbers with gaps, then 3, 9 and 70 categories) and three targets."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(_N_ROWS, 3))
    codes = random.integers([3, 9, 70], size=(_N_ROWS, 3))
    numbers[random.random(_N_ROWS) < 0.6, 2] = 0
    signals = np.column_stack((numbers, codes[:, 0] == 1, codes[:, 1:] % 2))
    targets = signals @ (1 + random.random((6, 3))) + 0.3 * random.normal(size=(_N_ROWS, 3))
    numbers[random.random(_N_ROWS) < 0.15, 1] = np.nan
    return np.hstack((numbers, codes)), targets


X, Y = _table()
CATEGORICAL: Final = [3, 4, 5]


@dataclass(frozen=True, eq=False)
class Fit:
    kind: Any
    y: HostArray
    parameters: dict[str, Any] = field(default_factory=dict)
    weights: HostArray | None = None
    is_sparse: bool = False

    @property
    def is_forest(self) -> bool:
        return self.kind in (hr.ForestRegressor, hr.ForestClassifier)

    @property
    def layouts(self) -> tuple[str, ...]:
        """The values of `data_split` that give the model of one process."""
        return ("row", "column", "broadcast") if self.is_forest else ("row", "column")

    @property
    def features(self) -> Any:
        return sparse.csr_array(X) if self.is_sparse else X

    def on(self, features: Any, y: Any, weights: Any, **changes: Any) -> Any:
        """Fit the estimator on the data in this form, by default on the reference back end."""
        parameters = {"n_estimators": 3, "max_depth": 3, "categorical_features": CATEGORICAL}
        estimator = self.kind(**parameters | {"backend": "reference"} | self.parameters | changes)
        watched = {} if self.is_forest else {"eval_set": [(features, y)]}
        return estimator.fit(features, y, weights, **watched)

    def run(self, ranks: Collective | None = None, by: str = "row", **changes: Any) -> Any:
        """Return the estimator, fitted on this rank's part."""
        ranks = ranks or SingleRank()
        features = hr.shard(self.features, ranks.rank, ranks.size, by if by == "column" else "row")
        y, weights = (
            hr.shard(data, ranks.rank, ranks.size) if by != "column" and data is not None else data
            for data in (self.y, self.weights)
        )
        return self.on(features, y, weights, communicator=ranks, data_split=by, **changes)

    def model_file(self, ranks: Collective | None = None, by: str = "row", **changes: Any) -> bytes:
        return file_of(self.run(ranks, by, **changes))


def file_of(estimator: Any) -> bytes:
    return model_bytes(model_of(estimator))


@cache
def reference(name: str) -> Any:
    """Return the estimator of one of `FITS`, from one process and the reference back end."""
    return FITS[name].run()


def _fits() -> dict[str, Fit]:
    random = np.random.default_rng(1)
    masked = np.where(random.random(Y.shape) < 0.3, np.nan, Y)
    # Most of these are too small beside the largest for 16-bit gradients.
    extreme = np.where(np.arange(_N_ROWS) % 50, 1.0, 1e6)
    regressor, classifier = hr.BoostingRegressor, hr.BoostingClassifier
    sampling = {"subsample": 0.7, "colsample_bytree": 0.9, "colsample_bynode": 0.7}
    quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}
    best_first = {"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 5}
    constraints = {"monotone_constraints": {0: [1, -1, 0]}, "reg_alpha": 0.5}
    forest = {"n_estimators": 2, "max_depth": None, "max_leaves": 150}
    classes = np.digitize(Y[:, 0], [1, 3])
    return {
        "one target": Fit(regressor, Y[:, 0]),
        "sparse and sampled": Fit(regressor, Y, sampling, is_sparse=True),
        "masked labels": Fit(regressor, masked, weights=random.integers(3, size=_N_ROWS)),
        "extreme weights": Fit(regressor, Y, weights=extreme),
        "sketch": Fit(regressor, Y, {"split_outputs": 2}),
        "quantiles and approx": Fit(regressor, Y[:, 0], quantiles | {"tree_method": "approx"}),
        "constraints": Fit(regressor, Y, constraints | {"interaction_constraints": [[0, 1, 4]]}),
        "binary, best first": Fit(classifier, Y[:, 0] > 2, best_first | {"eval_metric": "auc"}),
        "multiclass": Fit(classifier, classes),
        "forest": Fit(hr.ForestRegressor, masked, forest | {"min_samples_leaf": 12}),
        "forest of classes": Fit(hr.ForestClassifier, classes, forest | {"oob_score": True}),
    }


FITS: Final = _fits()

"""The gradient-boosting estimators."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from hedgerow._advice import advising
from hedgerow._dataset.dataset import categories_declared_by
from hedgerow._dataset.given import GivenData, GivenLabels
from hedgerow._model import FittedModel, map_curves
from hedgerow.interfaces import (
    Collective,
    Floats,
    HostArray,
    Journal,
    Objective,
    SplitEvaluator,
)

from .base import TreeEstimator
from .launching import launch
from .tasks import Classifier, Predicting, Regressor, lazy_on_clusters


class Boosting(Predicting):
    # With scikit-learn's metadata routing on, a search hands these over without being asked.
    __metadata_request__fit: ClassVar = {"groups": True, "timestamps": True}

    @advising
    def __init__(
        self,
        *,
        n_estimators: int | str = "auto",
        effort: str = "normal",
        learning_rate: float | str = "auto",
        warm_up: int | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaves: int | str | None = "auto",
        grow_policy: str = "auto",
        min_child_weight: float | str = "auto",
        min_samples_leaf: float = 1,
        max_bin: int = 256,
        subsample: float | str = "auto",
        colsample_bytree: float | Mapping[str, float] = 1.0,
        colsample_bylevel: float | Mapping[str, float] = 1.0,
        colsample_bynode: float | Mapping[str, float] | str = "auto",
        random_thresholds: bool | str = "auto",
        blend: Sequence[Mapping[str, Any]] | None = None,
        random_state: int | None = 0,
        objective: str | Callable[..., Any] | Objective | None = None,
        reg_lambda: float | str = "auto",
        fading_lambda: bool | str = "auto",
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_delta_step: float | None = 0.0,
        scale_pos_weight: float = 1.0,
        class_weight: Any = None,
        threshold: float | str = 0.5,
        tree_method: str = "hist",
        quantile_alpha: float | Sequence[float] | None = None,
        huber_slope: float = 1.0,
        aft_loss_distribution: str | None = None,
        aft_loss_distribution_scale: float | None = None,
        tweedie_variance_power: float = 1.5,
        monotone_constraints: Any = None,
        interaction_constraints: Sequence[Sequence[str | int]]
        | Mapping[str, Any]
        | str
        | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float = 0.1,
        callbacks: Sequence[Callable[[Any], object]] | None = None,
        multi_strategy: str = "auto",
        split_outputs: int | str | None = "auto",
        scale_targets: bool = True,
        target_weights: Sequence[float] | Mapping[Any, float] | None = None,
        categorical_features: Sequence[str | int] | None = None,
        text_features: Sequence[str | int] | None = None,
        derived_features: str | Sequence[Sequence[Any]] | None = "auto",
        max_cat_to_onehot: int = 4,
        max_cat_threshold: int = 64,
        cat_smooth: float = 10.0,
        min_cat_weight: float = 3.0,
        cat_penalty: float | str = "auto",
        cat_statistics: bool | str = "auto",
        unknown_category: str = "missing",
        n_jobs: int | None = None,
        backend: str = "cpu",
        split_evaluator: str | SplitEvaluator | None = None,
        communicator: str | Collective | None = None,
        data_split: str = "row",
        checkpoint: str | os.PathLike[str] | Journal | None = None,
        timeout: float | None = None,
        min_workers: int | None = None,
        workers: Sequence[str | int] | None = None,
        verbose: bool | None = None,
    ) -> None:
        self._set_parameters(locals())

    @advising
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        base_margin: Any = None,
        groups: Any = None,
        timestamps: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Train on a table or a `Dataset`. If that fails, the estimator stays as it was.

        `sample_weight` is (rows,) or (rows, outputs). A NaN in a regression or multi-label target
        masks that cell. `base_margin` is each row's margin before the first tree; pass it to
        `predict` too. Pass `groups` if later rows will be of other groups, such as other patients,
        and `timestamps` if they will be later: the fit then holds rows out in that way. Each of
        these, and `y`, may name columns of `X`. Of those, only the times stay a feature.

        `eval_set` lists data sets or ``(X, y[, sample_weight[, base_margin]])``. Early stopping
        watches the last metric on the last of them that is not training rows, or else on a
        `validation_fraction` of the rows. `init_model` is a fitted estimator or a model file, to
        which `n_estimators` more rounds are added.
        """
        given = GivenLabels(y, sample_weight, base_margin, None, groups, timestamps)
        return self._fit(X, given, eval_set, init_model)

    def _fit(self, X: Any, given: GivenLabels, eval_set: Any, init_model: Any) -> Self:
        model = launch(
            self._type, self._parameters, GivenData(X, given), eval_set, init_model
        ).model
        own = self.objective if isinstance(self.objective, Objective) else None
        declared = categories_declared_by(X, model.schema.names)
        self._adopt(replace(model, objective=own, declared_categories=declared))
        return self

    @lazy_on_clusters
    def predict_margin(
        self, X: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Floats:
        """Return the trees' sum, before the link and before quantiles are sorted."""
        return self._fitted.predict_margin(
            X, iteration_range=iteration_range, base_margin=base_margin
        )

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[HostArray]:
        """Yield what `predict` gives after each round, up to `best_iteration_`."""
        return self._fitted.staged_predict(X, base_margin=base_margin)

    @property
    def best_score_(self) -> float | None:
        """The last metric on the watched evaluation set at `best_iteration_`, if there is one."""
        return self._fitted.best_score

    @property
    def validation_(self) -> dict[str, Any] | None:
        """How well the fit did on rows that it held out, beside a constant. None if it held none.

        The keys are "metric", "score", "baseline", "scheme" and "rows".
        """
        found = self._fitted.validation
        return None if found is None else found.summary()

    @property
    def _own_class(self) -> type[TreeEstimator]:
        return BoostingClassifier if isinstance(self, Classifier) else BoostingRegressor

    def _adopt(self, model: FittedModel) -> None:
        super()._adopt(model)
        self.best_iteration_ = model.used_rounds - 1
        self.evals_result_ = map_curves(model.curves, list)


class BoostingRegressor(Boosting, Regressor):
    """Gradient-boosted trees for one numeric target or many.

    Parameters keep XGBoost's names and meanings; `docs/parameters.md` lists them. Those left at
    "auto" are chosen by short pilot fits, or are XGBoost's once you set the learning rate or the
    trees' shape. After `fit` there are `params_`, `feature_importances_`, `evals_result_`,
    `best_iteration_`, `best_score_`, `validation_`, `target_names_`, `n_features_in_` and, for a
    data frame, `feature_names_in_`.
    """

    @advising
    def predict(
        self,
        X: Any,
        *,
        return_std: bool = False,
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
    ) -> Any:
        """Predict (rows,) for a 1-D target, else (rows, targets). Listed quantiles add an axis.

        `iteration_range` is the first round to use and the one to stop before. Under "reg:normal",
        `return_std` gives the means and the standard deviations.
        """
        if not return_std:
            return super().predict(X, iteration_range=iteration_range, base_margin=base_margin)
        both = self._means_and_spreads(X, iteration_range=iteration_range, base_margin=base_margin)
        return both[..., 0], both[..., 1]

    @lazy_on_clusters
    def _means_and_spreads(
        self, X: Any, *, iteration_range: Any = None, base_margin: Any = None
    ) -> Floats:
        return self._fitted._means_and_spreads(X, iteration_range, base_margin)


class BoostingClassifier(Boosting, Classifier):
    """Gradient-boosted trees for binary, multiclass and multi-label targets.

    It has the parameters and attributes of `BoostingRegressor`, and `classes_`.
    """

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """Yield what `predict_proba` gives after each round, up to `best_iteration_`."""
        return self._fitted.staged_predict_proba(X, base_margin=base_margin)

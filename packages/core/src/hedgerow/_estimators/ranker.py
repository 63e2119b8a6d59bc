"""The estimator that orders the rows of each query."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

from hedgerow._advice import advising
from hedgerow._dataset.given import GivenData, GivenLabels, query_column
from hedgerow.interfaces import DataError, ParameterError

from .base import TreeEstimator
from .boosting import Boosting
from .launching import evaluation_sets


class BoostingRanker(Boosting):
    """Gradient-boosted trees that put the rows of each query in the order of their grades.

    It has the parameters and attributes of `BoostingRegressor`. The objective is "rank:ndcg",
    "rank:map" or "rank:pairwise". `docs/ranking.md` has the details. `predict` gives scores, of
    which the higher is the better within a query.
    """

    #: The column that `fit` took the queries from, where `score` looks for them too.
    _query_column: str | None = None

    # With scikit-learn's metadata routing on, a search hands over `qid` without being asked.
    __metadata_request__fit: ClassVar = {"qid": True, "groups": True, "timestamps": True}
    __metadata_request__score: ClassVar = {"qid": True}

    @advising
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        eval_set: Any = None,
        eval_qid: Sequence[Any] | None = None,
        base_margin: Any = None,
        groups: Any = None,
        timestamps: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Train on grades of zero or more, where higher is better. Rows may come in any order.

        `qid` is each row's query, as an array of any type or as the name of a column of `X`, which
        is then no feature. `eval_qid` has the same for each of `eval_set`; by default it is that
        column. The other arguments are those of `BoostingRegressor.fit`.
        """
        column, held_out = query_column(X, qid), evaluation_sets(eval_set)
        eval_qid = [column] * len(held_out) if eval_qid is None else eval_qid
        if not isinstance(eval_qid, list | tuple) or len(eval_qid) != len(held_out):
            raise ParameterError(
                f"eval_qid must be a list with the queries of each of the {len(held_out)} "
                "evaluation set(s)."
            )
        eval_set = []
        for (features, labels), own in zip(held_out, eval_qid, strict=True):
            own = query_column(features, own) or own
            eval_set.append(GivenData(features, labels._replace(qid=own)))
        given = GivenLabels(y, sample_weight, base_margin, column or qid, groups, timestamps)
        self._fit(X, given, eval_set, init_model)
        self._query_column = column
        return self

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, base_margin: Any = None
    ) -> float:
        """Return the mean over queries of the last `eval_metric`, or of the objective's own."""
        values = self.evaluate(X, y, sample_weight, qid=qid, base_margin=base_margin)
        return float(list(values.values())[-1])

    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        metrics: Sequence[Any] | None = None,
        *,
        qid: Any = None,
        base_margin: Any = None,
        per_target: bool = False,
    ) -> dict[str, Any]:
        """Return metrics on graded queries by name: by default those that training reports."""
        qid = self._query_column if qid is None else qid
        qid = query_column(X, qid) or qid
        if qid is None and self.__sklearn_is_fitted__():
            raise DataError(
                "Scoring a ranker needs each row's query: pass qid. In a scikit-learn search, keep "
                "the queries in a column of X and pass its name to fit, or call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        measure = partial(TreeEstimator._evaluate, metrics=metrics, per_target=per_target)
        return self._measured(measure, X, GivenLabels(y, sample_weight, base_margin, qid))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        tags.target_tags.multi_output = False
        return tags

    @property
    def _own_class(self) -> type[TreeEstimator]:
        return BoostingRanker

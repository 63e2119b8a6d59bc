"""The conformance suite for a split evaluator."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Final

import numpy as np
import pytest

from hedgerow import _registry
from hedgerow._distributed.thread_ranks import run_ranks
from hedgerow.interfaces import (
    Collective,
    ParameterError,
    SplitCandidates,
    SplitEvaluator,
)
from hedgerow.interfaces.formulas import caution, smoothing_share
from hedgerow.testing.reference_splits import ReferenceEvaluator

from .fits import FITS, X, file_of, reference
from .samples import assert_same_bits, feature_bins
from .searches import MIXED, Batch, draw_batch

#: The numbers of outputs and of Hessian lanes to test.
_LANES: Final = [(1, 1), (2, 1), (3, 3), (8, 1), (9, 9), (37, 1)]

#: By the estimator's parameter that sets them: changes to the rules, given the number of outputs.
_RULES: Final[dict[str, Callable[[int], dict[str, Any]]]] = {
    "defaults": lambda n: {},
    "reg_lambda": lambda n: {"reg_lambda": 0.0, "min_child_weight": 0.0, "steps": 2},
    "min_child_weight": lambda n: {"min_child_weight": 20.0},
    "min_samples_leaf": lambda n: {"min_child_rows": 15, "min_child_weight": 0.0},
    "gamma": lambda n: {"min_gain": 0.8 * n},
    "max_delta_step": lambda n: {"bounded": True},
    "reg_alpha": lambda n: {"reg_alpha": np.linspace(2, 0.1, n), "bounded": True},
    "monotone_constraints": lambda n: {
        "monotone": np.resize(np.array([1, -1, 0], np.int8), (len(MIXED), n)),
        "bounded": True,
    },
    "max_cat_threshold": lambda n: {"max_cat_threshold": 3},
    "min_cat_weight": lambda n: {"min_cat_weight": 2.0},
    "cat_penalty": lambda n: {"category_cost": 0.05},
}


class EvaluatorSuite:
    """Conformance tests for an evaluator. Subclass as ``Test...``, supplying `split_evaluator`.

    An evaluator may choose any valid split. It may refuse a rule, by raising a `ParameterError`
    that names the estimator's parameter; that rule's tests are then skipped.
    """

    @pytest.fixture
    def split_evaluator(self) -> str | SplitEvaluator:
        """The name under which the evaluator is registered, or an evaluator."""
        raise NotImplementedError("An EvaluatorSuite needs the fixture `split_evaluator`.")

    @pytest.fixture
    def evaluator(self, split_evaluator: str | SplitEvaluator) -> SplitEvaluator:
        """The evaluator that `split_evaluator` names."""
        if isinstance(split_evaluator, str):
            created: SplitEvaluator = _registry.create("split_evaluator", split_evaluator)
            return created
        return split_evaluator

    @pytest.mark.parametrize("lanes", _LANES, ids=str)
    @pytest.mark.parametrize("rule", _RULES)
    def test_splits_keep_the_rules(
        self, evaluator: SplitEvaluator, rule: str, lanes: tuple[int, int]
    ) -> None:
        whole = draw_batch(MIXED, *lanes, **_RULES[rule](lanes[0]))
        # The cases of `reg_alpha` and `monotone_constraints` have bounds too.
        with _may_refuse([rule, "max_delta_step"] if whole.search.bounds is not None else [rule]):
            _checked_splits(evaluator, whole)
            assert _checked_splits(evaluator, whole.one_feature_a_node()).gain.any()

    def test_every_kind_of_feature_is_split(self, evaluator: SplitEvaluator) -> None:
        batch = draw_batch(MIXED, 2, 1, sizes=(1000,) * 8).one_feature_a_node()
        found = _checked_splits(evaluator, batch)
        assert set(found.feature[found.gain > 0].tolist()) == set(range(len(MIXED)))

    @pytest.mark.parametrize("lanes", [(1, 1), (5, 1), (3, 3)], ids=str)
    def test_more_and_more_categories(
        self, evaluator: SplitEvaluator, lanes: tuple[int, int]
    ) -> None:
        for n_categories in (5, 31, 32, 33, 63, 64, 65, 128, 129, 4500):
            bins = feature_bins([n_categories], categorical=True, has_missing=n_categories % 2)
            sizes = 6 * n_categories, n_categories
            batch = draw_batch(bins, *lanes, sizes, reg_lambda=0.0, max_cat_threshold=3000)
            assert _checked_splits(evaluator, batch).categories.any()

    @pytest.mark.parametrize("lanes", [(1, 1), (3, 3)], ids=str)
    def test_rules_are_softened_for_few_categories(
        self, evaluator: SplitEvaluator, lanes: tuple[int, int]
    ) -> None:
        batch = draw_batch(MIXED, *lanes, category_cost=0.3, min_cat_weight=20.0, full_caution=64)
        assert _checked_splits(evaluator, batch.one_feature_a_node()).categories.any()

    def test_nothing_to_split(self, evaluator: SplitEvaluator) -> None:
        assert not draw_batch(MIXED, 2, 1, sizes=(0, 1)).evaluate(evaluator).records.any()
        batch = draw_batch(MIXED, 2, 1)
        forbidden = batch.having(allowed=np.zeros((len(batch.sums), len(MIXED)), bool))
        assert not forbidden.evaluate(evaluator).records.any()
        assert not batch.of_features(0, 0).evaluate(evaluator).records.any()

    @pytest.mark.parametrize("steps", [2, 2**15], ids=["with ties", "without"])
    def test_a_split_does_not_depend_on_its_batch(
        self, evaluator: SplitEvaluator, steps: int
    ) -> None:
        """Ranks and memory budgets group the nodes and the features in different ways."""
        batch = draw_batch(MIXED, 1, 1, sizes=(500, 50, *[6] * 20), steps=steps)
        wanted = batch.evaluate(evaluator).records.copy()
        for nodes in (np.arange(len(wanted))[::-1], np.array([1])):
            assert_same_bits(batch.of_nodes(nodes).evaluate(evaluator).records, wanted[nodes])
        spans = pairwise(range(len(MIXED) + 1))
        parts = [batch.of_features(*span).evaluate(evaluator) for span in spans]
        assert_same_bits(SplitCandidates.best_of(parts).records, wanted)

    def test_several_threads_share_the_evaluator(self, evaluator: SplitEvaluator) -> None:
        batches = [draw_batch(MIXED, n_outputs, 1) for n_outputs in range(1, 5)] * 3
        wanted = [batch.evaluate(evaluator).records.copy() for batch in batches]
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(lambda batch: batch.evaluate(evaluator), batches))
        for splits, records in zip(found, wanted, strict=True):
            assert_same_bits(splits.records, records)

    @pytest.mark.parametrize("name", FITS)
    def test_fits_split_and_give_one_file_in_every_layout(
        self, split_evaluator: str | SplitEvaluator, evaluator: SplitEvaluator, name: str
    ) -> None:
        def fit(ranks: Collective | None = None, by: str = "row") -> Any:
            return FITS[name].run(ranks, by, split_evaluator=deepcopy(split_evaluator))

        with _may_refuse(FITS[name].parameters):
            alone = fit()
        assert len(np.unique(alone.apply(X), axis=0)) > 2
        if not evaluator.changes_model:
            assert file_of(alone) == file_of(reference(name))
        for by in FITS[name].layouts:
            files = run_ranks(3, lambda ranks: file_of(fit(ranks, by)))  # noqa: B023
            assert files == [file_of(alone)] * 3, f"Split by {by}, the file differs."


@contextmanager
def _may_refuse(parameters: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except ParameterError as error:
        if not any(name in str(error) for name in parameters):
            raise AssertionError(f"The refusal names none of {list(parameters)}.") from error
        pytest.skip(f"The evaluator refuses: {error}")


def _checked_splits(evaluator: SplitEvaluator, batch: Batch) -> SplitCandidates:
    found, wanted = batch.evaluate(evaluator), batch.evaluate(ReferenceEvaluator())
    assert found.records.shape == wanted.records.shape
    assert found.records.dtype == wanted.records.dtype
    if not evaluator.changes_model:
        assert_same_bits(found.records, wanted.records)
    assert not found.records[found.gain == 0].any(), "A node with no split has a row of zeros."
    for node in np.flatnonzero(found.gain != 0):
        _check_split(found.take(slice(node, node + 1)), batch.of_nodes(np.array([node])))
    return found


def _check_split(split: SplitCandidates, node: Batch) -> None:
    """Assert that one node's record describes a split that its rules allow."""
    search, rules, feature = node.search, node.search.rules, int(split.feature[0])
    assert rules.min_gain < split.gain[0] < np.inf, "The gain must be finite and above min_gain."
    assert search.allowed is None or search.allowed[0, feature], "The feature is not allowed."
    own = node.of_features(feature, feature + 1)
    values = own.sums[0, : own.bins.n_bins - int(own.bins.has_missing[0])]

    bitset = np.ascontiguousarray(split.categories, "<u8").view(np.uint8)
    left = np.flatnonzero(np.unpackbits(bitset, bitorder="little"))
    if own.bins.categorical[0]:
        one_hot = len(values) <= rules.max_cat_to_onehot
        assert split.bin[0] == 0, "A categorical split has zero for its bin."
        assert len(left) <= (1 if one_hot else rules.max_cat_threshold), "Too many go left."
        assert (left < len(values)).all(), "The bitset holds an unknown category."
        if not one_hot:
            weights = (values[left] * search.units)[:, rules.hessian_lanes].mean(axis=1)
            least = rules.min_cat_weight * smoothing_share(caution(len(values), rules.full_caution))
            assert (weights >= least * (1 - 1e-12)).all(), "Too light to go left."
    else:
        assert len(left) == 0, "A numeric split has no categories."
        assert 0 <= split.bin[0] < len(values), "The bin is not one of the feature's."
        left = np.arange(split.bin[0] + 1)
    assert split.missing_left[0] in (0, 1)
    missing = search.totals[0] - values.sum(axis=0)
    left_sums = values[left].sum(axis=0) + split.missing_left[0] * missing
    assert np.array_equal(split.left_sums[0], left_sums), "left_sums are not the left child's."

    # Offered this split alone, the reference takes it if the children are heavy enough and the
    # loss falls within the bounds and monotone signs.
    two_bins = replace(feature_bins([2]), features=own.bins.features)
    children = np.stack((left_sums, search.totals[0] - left_sums))
    offer = Batch(two_bins, children[None], search).having(rules=replace(rules, min_gain=0.0))
    assert offer.evaluate(ReferenceEvaluator()).gain[0] > 0, "The rules forbid this split."

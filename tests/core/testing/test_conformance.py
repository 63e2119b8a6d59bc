"""The core's own plugins pass the suites. This needs no other package of ours."""

from functools import partial

import pytest

from hedgerow.testing import BackendSuite, CollectiveSuite, EvaluatorSuite, run_ranks


class TestReferenceBackend(BackendSuite):
    @pytest.fixture
    def backend(self):
        return "reference"


class TestReferenceEvaluator(EvaluatorSuite):
    @pytest.fixture
    def split_evaluator(self):
        return "reference"


class TestThreadRanks(CollectiveSuite):
    @pytest.fixture(params=[1, 3])
    def on_ranks(self, request):
        return partial(run_ranks, request.param)

import pytest

from hedgerow.testing import BackendSuite, EvaluatorSuite


class TestBackend(BackendSuite):
    @pytest.fixture
    def backend(self):
        return "cpu"


class TestEvaluator(EvaluatorSuite):
    @pytest.fixture
    def split_evaluator(self):
        return "cpu"

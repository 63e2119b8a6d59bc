"""The conformance suite for a tree back end."""

import pytest

from hedgerow import _registry
from hedgerow._distributed.thread_ranks import run_ranks
from hedgerow.interfaces import Execution, TreeBackend

from .backend_arrays import ArrayTests
from .backend_trees import GrowthTests, PredictorTests
from .fits import FITS, file_of, reference
from .samples import assert_same_bits


class BackendSuite(ArrayTests, GrowthTests, PredictorTests):
    """Conformance tests for a back end. Subclass as ``Test...``, with the fixture `backend`.

    Each method of the back end, and whole fits, must give the bits of ``backend="reference"``.
    """

    @pytest.fixture
    def backend(self) -> str:
        """The name under which the back end is registered."""
        raise NotImplementedError("A BackendSuite needs the fixture `backend`.")

    @pytest.fixture
    def device(self, backend: str) -> TreeBackend:
        """A new instance of the back end. Override this to adjust it first."""
        created: TreeBackend = _registry.create("backend", backend, Execution(n_threads=2))
        return created

    @pytest.mark.parametrize("name", FITS)
    def test_fits_give_the_reference_s_file_and_predictions(self, backend: str, name: str) -> None:
        found, wanted = FITS[name].run(backend=backend, n_jobs=2), reference(name)
        assert file_of(found) == file_of(wanted)
        X = FITS[name].features
        for method in ("predict", "predict_proba", "apply"):
            if hasattr(wanted, method):
                assert_same_bits(getattr(found, method)(X), getattr(wanted, method)(X))

    @pytest.mark.parametrize("name", FITS)
    def test_another_evaluator_reads_the_histograms(self, backend: str, name: str) -> None:
        found = FITS[name].model_file(backend=backend, split_evaluator="reference")
        assert found == file_of(reference(name))

    @pytest.mark.parametrize(("name", "by"), [(n, by) for n in FITS for by in FITS[n].layouts])
    def test_layouts(self, backend: str, name: str, by: str) -> None:
        files = run_ranks(3, lambda ranks: FITS[name].model_file(ranks, by, backend=backend))
        assert files == [file_of(reference(name))] * 3

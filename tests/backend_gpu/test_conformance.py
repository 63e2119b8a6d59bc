import numpy as np
import pytest

from hedgerow.testing import BackendSuite, EvaluatorSuite
from hedgerow.testing.conformance.backend_arrays import ArrayTests
from hedgerow.testing.conformance.backend_trees import GrowthTests
from hedgerow_gpu.tuning import Tuning

SMALL_TILES = Tuning(
    column_copy_share=0,
    histogram_threads=64,
    tile_bytes=2048,
    min_chunk_rows=300,
    sparse_chunk_rows=70,
)
ONE_CHUNK = Tuning(min_chunk_rows=10**6, sparse_chunk_rows=10**6)


class TestBackend(BackendSuite):
    @pytest.fixture
    def backend(self):
        return "gpu"


class TestEvaluator(EvaluatorSuite):
    @pytest.fixture
    def split_evaluator(self):
        return "gpu"


class TestSmallTiles(GrowthTests):
    @pytest.fixture
    def device(self, gpu):
        gpu.tuning = SMALL_TILES
        return gpu


@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("bits", [16, 32])
def test_the_longest_chunks_do_not_overflow(gpu, container, bits):
    gpu.tuning = ONE_CHUNK
    GrowthTests().test_the_largest_gradients_in_one_bin_do_not_overflow(gpu, container, bits)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(9000, 1), (1500, 7), (37, 300)])
def test_leaves_that_do_not_fit_shared_memory(gpu, shape, dtype):
    gpu.tuning = Tuning(leaf_bytes=100)
    ArrayTests().test_column_reductions(gpu, shape, dtype)

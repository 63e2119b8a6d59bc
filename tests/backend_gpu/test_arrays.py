"""What is particular to the GPU's arrays. The conformance suite has the rest."""

import numpy as np
import pytest

from hedgerow.testing.conformance.samples import TINY, assert_same_bits, spread_values


def test_cupy_itself_flushes_subnormals(gpu):
    """The reason for casts of our own, and what the stand-in imitates."""
    assert gpu.to_device(np.array([TINY])).astype(np.float64).tolist() == [0.0]


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-2, 1::3], np.ravel])
def test_large_arrays_go_up_in_pieces(gpu, monkeypatch, view):
    monkeypatch.setattr("hedgerow_gpu.transfers.PIECE_BYTES", 1000)
    array = view(np.arange(30_000).reshape(200, 150))
    loaded = gpu.to_device(array)
    assert loaded.flags.c_contiguous
    assert_same_bits(gpu.to_host(loaded), array)


def test_rows_are_mapped_in_blocks(gpu, monkeypatch):
    monkeypatch.setattr("hedgerow_gpu.arrays.BLOCK_CELLS", 90)
    values, sizes = spread_values((100, 3), np.float64), []

    def double_two(some, nothing):
        sizes.append((some.shape[0], nothing))
        return (some + some)[:, :2]

    result = gpu.map_rows(double_two, gpu.to_device(values), None)
    assert sizes == [(30, None)] * 3 + [(10, None)]
    assert_same_bits(gpu.to_host(result), 2 * values[:, :2])

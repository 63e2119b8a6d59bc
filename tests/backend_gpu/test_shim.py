"""The stand-in notices the mistakes that would go wrong on a device."""

import numpy as np
import pytest

from backend_gpu.machines import import_real_cupy
from backend_gpu.shim.arrays import UnwrittenRead
from backend_gpu.shim.machine import StandInCupy
from hedgerow_gpu.sources import OPTIONS

CUPY = StandInCupy()
SOURCE = """
#define KERNEL extern "C" __global__ void
KERNEL no_barrier(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = 1;
    out[threadIdx.x] = values[63 - threadIdx.x];
}
KERNEL lonely_barrier(int* out) { if (threadIdx.x) __syncthreads(); }
KERNEL past_the_array(int* out) { out[threadIdx.x + 1] = 0; }
KERNEL before_the_array(int* out) { out[(int)threadIdx.x - 1] = 0; }
KERNEL read_past_the_array(int* out) { out[threadIdx.x] = out[threadIdx.x + 1]; }
KERNEL two_barriers(int* out) {
    if (threadIdx.x) __syncthreads();
    else __syncthreads();
}
KERNEL half_a_mask(int* out) { out[threadIdx.x] = __ballot_sync(0xffff, true); }
KERNEL past_shared_memory(int* out) {
    extern __shared__ int values[];
    values[threadIdx.x + 1] = 0;
}
"""


def run(kernel):
    out = CUPY.zeros(64, np.int32)
    CUPY.RawModule(SOURCE, OPTIONS).get_function(kernel)((1,), (64,), (out,), shared_mem=256)
    return out.get()


def test_cupy_has_whatever_the_stand_in_offers():
    def public(holder):
        return {name for name in dir(holder) if not name.startswith("_")}

    cupy = import_real_cupy()
    assert public(CUPY) - public(cupy) == set()
    assert public(CUPY.cuda.runtime) - public(cupy.cuda.runtime) == set()


def test_a_missing_barrier_reads_garbage():
    with pytest.raises(UnwrittenRead):
        run("no_barrier")


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("lonely_barrier", "never reach"),
        ("past_the_array", "outside its memory"),
        ("before_the_array", "outside its memory"),
        ("read_past_the_array", "outside its memory"),
        ("two_barriers", "different barriers"),
        ("half_a_mask", "mask leaves out"),
        ("past_shared_memory", "outside its memory"),
    ],
)
def test_faults_are_reported(kernel, message):
    with pytest.raises(AssertionError, match=message):
        run(kernel)


@pytest.mark.parametrize(
    "read",
    [
        lambda half: half.get(),
        lambda half: half.copy(),
        lambda half: half > 0,
        lambda half: CUPY.stack([half, half]),
        lambda half: half[CUPY.asarray(np.arange(len(half)))],
        lambda half: CUPY.zeros(len(half), half.dtype).__setitem__(slice(None), half),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint32, np.float64])
def test_cupys_own_reads_of_unwritten_cells_are_reported(read, dtype):
    half = CUPY.empty(8, dtype)
    half[:4] = 1
    read(half[:4])
    with pytest.raises(UnwrittenRead):
        read(half)


@pytest.mark.parametrize("mix", [np.asarray, np.isnan, lambda a: a + np.ones(2), np.ones(2).dot])
def test_host_and_device_arrays_do_not_mix(mix):
    with pytest.raises(TypeError):
        mix(CUPY.zeros(2, np.float64))

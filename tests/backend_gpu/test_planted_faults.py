"""The kernels pass on the checked stand-in, and each fault that is planted in them fails there."""

from typing import NamedTuple

import pytest

from backend_gpu.exercises import EXERCISES
from backend_gpu.shim.machine import H100, SMALL, StandInCupy
from backend_gpu.shim.modules import KernelFault
from hedgerow_gpu.sources import source_of

SHARED_RACE, RACE, OUTSIDE = "race on shared memory", "race on an array", "outside its memory"


class Fault(NamedTuple):
    program: str
    right: str
    wrong: str
    exercise: str
    message: str


FAULTS = {
    "no second barrier in block_best": Fault(
        "splits", "__syncthreads();\n    return best;", "return best;", "categories", SHARED_RACE
    ),
    "a plain add in shared memory": Fault(
        "dense_histograms",
        "atomicAdd(cell(bin, half), term)",
        "*cell(bin, half) += term",
        "numbers",
        SHARED_RACE,
    ),
    "a plain add in global memory": Fault(
        "dense_histograms", "atomicAdd((u64*)sum, (u64)term)", "*sum += term", "numbers", RACE
    ),
    "a read past an array": Fault(
        "quantise", "sweep.active && !wide && second < n_lanes", "!wide", "categories", OUTSIDE
    ),
    "a read past a part of an array": Fault(
        "children", "at < n_parents ? node_at", "at <= n_parents ? node_at", "numbers", OUTSIDE
    ),
    "a mask of one thread": Fault(
        "partition", "WHOLE_WARP = 0xffffffffu", "WHOLE_WARP = 0x1", "numbers", "mask leaves out"
    ),
    "a ballot that some threads skip": Fault(
        "partition", "i * WARP < n_rows ?", "i * WARP + seat() < n_rows ?", "numbers", "never reach"
    ),
    "a tile that is not cleared": Fault(
        "sparse_histograms", "i < 2 * n_cells", "i < n_cells", "sparse", "before it is written"
    ),
    "a row that is not listed": Fault(
        "quantise", "sweep.column == 0)", "sweep.column == 0 && row)", "numbers", "array is read"
    ),
    "a tile that is flushed too soon": Fault(
        "sparse_histograms",
        "__syncthreads();\n    for (int cell",
        "for (int cell",
        "sparse",
        SHARED_RACE,
    ),
    "no barrier between two scans": Fault(
        "children", "__syncthreads();\n    return start;", "return start;", "numbers", SHARED_RACE
    ),
    "a plain or of a row's bit": Fault(
        "partition",
        "atomicOr(words + bit / 64, 1ull << bit % 64)",
        "words[bit / 64] |= 1ull << bit % 64",
        "columns",
        RACE,
    ),
    "a shift by more than a word has": Fault(
        "partition", "words[bit / 64] >> bit % 64", "words[bit / 64] >> bit", "columns", "undefined"
    ),
    "an index too narrow for an H100's tile": Fault(
        "dense_histograms",
        "*cell(bin, own_half) = 0;",
        "sums[(unsigned short)(4 * (cell(bin, own_half) - sums)) / 4] = 0;",
        "large tiles",
        "race on shared memory|before it is written",
    ),
}


def use_stand_in(monkeypatch, **options):
    cupy = StandInCupy(**options)
    monkeypatch.setattr("hedgerow_gpu.driver.import_cupy", lambda: cupy)


def plant(monkeypatch, fault):
    def faulty(program, types):
        source = source_of(program, types)
        if program != fault.program:
            return source
        if source.count(fault.right) != 1:
            pytest.fail(f"{fault.right!r} is not in {program}.cu exactly once.")
        return source.replace(fault.right, fault.wrong)

    monkeypatch.setattr("hedgerow_gpu.device.source_of", faulty)


@pytest.mark.parametrize("model", [SMALL, H100], ids=["small", "H100"])
@pytest.mark.parametrize("name", EXERCISES)
def test_the_real_kernels_pass(monkeypatch, name, model):
    use_stand_in(monkeypatch, model=model, checked=True)
    EXERCISES[name]()


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails(monkeypatch, name):
    use_stand_in(monkeypatch, model=H100, checked=True)
    plant(monkeypatch, fault := FAULTS[name])
    with pytest.raises(KernelFault, match=fault.message):
        EXERCISES[fault.exercise]()


def test_a_guard_page_stops_a_read_past_an_array_without_the_checks(monkeypatch):
    use_stand_in(monkeypatch)
    plant(monkeypatch, Fault("margins", "row < stop;", "row <= stop;", "numbers", OUTSIDE))
    with pytest.raises(KernelFault, match=OUTSIDE):
        EXERCISES["numbers"]()

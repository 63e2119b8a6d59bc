"""NVRTC needs no driver, so these run on any machine."""

import re
from importlib.resources import files
from itertools import product

import numpy as np
import pytest

from backend_gpu.machines import import_real_cupy
from hedgerow_gpu.sources import OPTIONS, kernels_in, source_of

FLOATS, BINS = ("f4", "f8"), ("u1", "u2", "u4")
VARIANTS = {
    "binning": [{"Cell": cell, "Bin": kind} for cell, kind in product(FLOATS, BINS)],
    "children": [{}],
    "choosing": [{}],
    "columns": [{"Real": real} for real in FLOATS],
    "dense_histograms": [{"Bin": kind} for kind in BINS],
    "elementwise": [{}],
    "gradients": [{}],
    "margins": [{}],
    "mixing": [{}],
    "partition": [{"Cell": kind} for kind in BINS],
    "pool": [{}],
    "prediction": [{"Cell": cell, "Total": total} for cell, total in product(FLOATS, ("f4", "i8"))],
    "quantise": [{"Real": "f4"}, {"Real": "i4"}],
    "sorting": [{"Cell": "f4", "Key": "u4"}, {"Cell": "f8", "Key": "u8"}],
    "sparse_histograms": [{"Bin": kind} for kind in BINS],
    "splits": [
        {"Cell": kind, "FROM_ROWS": from_rows, "PLAIN": plain, "ONE_OUTPUT": one}
        for kind, from_rows in (("u1", True), ("u1", False))
        for plain, one in product((False, True), repeat=2)
    ]
    + [{"Cell": kind, "FROM_ROWS": True, "PLAIN": False, "ONE_OUTPUT": False} for kind in BINS[1:]],
}
ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)

# Fused, approximate or flushing, or else without the rounding mode that forbids a later fusion.
INEXACT = re.compile(r"\bfma\.|\bmad\.\S*f\d\d|\.approx|\.full|\.ftz|\b(?:add|sub|mul)\.f\d\d")


def compiled(source, architecture, options=OPTIONS):
    """The PTX and the bytes of registers spilled, with the option that CuPy always adds."""
    options = *options, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"
    nvrtc = import_real_cupy().cuda.nvrtc
    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert nvrtc.getCUBIN(program)
        spills = re.findall(r"(\d+) bytes spill stores", nvrtc.getProgramLog(program))
        return nvrtc.getPTX(program).decode(), max(map(int, spills))
    finally:
        nvrtc.destroyProgram(program)


def test_every_program_is_listed():
    names = {path.name for path in (files("hedgerow_gpu") / "cuda").iterdir()}
    assert {f"{program}.cu" for program in VARIANTS} == {n for n in names if n.endswith(".cu")}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("program", VARIANTS)
def test_kernels_compile_to_exact_operations_and_fit_an_h100s_registers(program, architecture):
    # Three architectures take every variant, and the others take the first.
    takes_all = architecture in (ARCHITECTURES[0], 90, ARCHITECTURES[-1])
    for choices in VARIANTS[program][: None if takes_all else 1]:
        variant = tuple((k, np.dtype(v) if isinstance(v, str) else v) for k, v in choices.items())
        source = source_of(program, variant)
        ptx, spilled_bytes = compiled(source, architecture)
        assert spilled_bytes == 0 or architecture != 90
        assert [line for line in ptx.splitlines() if INEXACT.search(line)] == []
        entries = re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
        widths = {name: re.findall(r"\.param \.\w(\d+)", listed) for name, listed in entries}
        assert widths == {
            name: [str(64 if one.is_array else 8 * one.dtype.itemsize) for one in parameters]
            for name, parameters in kernels_in(source, variant).items()
        }


@pytest.mark.parametrize(
    ("statement", "options"),
    [
        ("d[0] = d[1] * d[2] + d[3]", ()),
        ("d[0] = d[1] * d[2]", ()),
        ("d[0] = exp(d[1])", OPTIONS),
        ("d[0] = f[0]", OPTIONS),
        ("f[0] += f[1]", OPTIONS),
    ],
)
def test_the_check_notices_inexact_operations(statement, options):
    source = f"__global__ void kernel(double* d, float* f) {{ {statement}; }}"
    assert INEXACT.search(compiled(source, 90, options)[0])


def test_the_check_notices_spills():
    choices = {"Cell": np.dtype("u1"), "FROM_ROWS": True, "PLAIN": False, "ONE_OUTPUT": False}
    source = source_of("splits", tuple(choices.items()))
    assert compiled(source.replace("THREADS, SEARCH_BLOCKS)", "THREADS, 2)"), 90)[1] > 0

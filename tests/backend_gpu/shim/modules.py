"""`cupy.RawModule` on the host: g++ compiles the source, and `fibers.cpp` runs it."""

import ctypes
import hashlib
import itertools
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from .arrays import DeviceArray, check_guards

HERE = Path(__file__).parent
CACHE = HERE / "__pycache__" / "kernels"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-shared", "-ffp-contract=off", "-fno-strict-aliasing"]
# Otherwise programs would share the static variables of functions that have the same name.
FLAGS += ["-Wl,-Bsymbolic", "-fno-gnu-unique"]

STATIC_SHARED = """
__shared__ __attribute__((used)) char never_empty;
extern "C" char __start_shared[], __stop_shared[];
extern "C" char* shared_start() { return __start_shared; }
extern "C" unsigned shared_size() { return __stop_shared - __start_shared; }
"""

_one_grid_at_a_time = threading.Lock()
_seeds = itertools.count(1)


class CompileException(Exception):
    pass


def _library(source, mode=ctypes.RTLD_LOCAL):
    path = CACHE / f"{hashlib.sha256(repr((source, FLAGS)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder) / "library.so"
            command = ["g++", *FLAGS, "-x", "c++", "-", "-o", built]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            if result.returncode:
                raise CompileException(result.stderr)
            os.replace(built, path)
    return ctypes.CDLL(str(path), mode)


@cache
def _run_grid():
    function = _library((HERE / "fibers.cpp").read_text(), ctypes.RTLD_GLOBAL).run_grid
    pointer, number = ctypes.c_void_p, ctypes.c_uint
    function.argtypes = [pointer, pointer, *[number] * 4, pointer, number, number]
    function.restype = ctypes.c_char_p
    return function


class RawModule:
    def __init__(self, code, options):
        assert "--fmad=false" in options
        code = re.sub(
            r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)shim::dynamic_shared;", code
        )
        entries = [
            f'extern "C" void call_{name}(void** arguments) {{ shim::call_at({name}, arguments); }}'
            for name in re.findall(r"^KERNEL .*?(\w+)\((?!\d)", code, re.M)
        ]
        self._source = "\n".join([(HERE / "cuda.h").read_text(), code, *entries, STATIC_SHARED])

    def get_function(self, name):
        _run_grid()
        return RawKernel(_library(self._source), name)


class RawKernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, library, name):
        self._name = name
        self._entry = ctypes.cast(getattr(library, f"call_{name}"), ctypes.c_void_p)
        library.shared_start.restype = ctypes.c_void_p
        self._static_shared = library.shared_start(), library.shared_size()

    def __call__(self, grid, block, arguments, shared_mem=0):
        width, height = (*grid, 1)[:2]
        (threads,) = block
        assert 0 < width < 2**31
        assert 0 < height < 2**16
        assert threads in range(32, 1025, 32)
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        arrays = [value for value in arguments if isinstance(value, DeviceArray)]
        words = np.zeros(len(arguments), np.uint64)
        for place, value in enumerate(arguments):
            if isinstance(value, DeviceArray):
                words[place] = value.address
            else:
                words[place : place + 1].view(value.dtype)[0] = value
        addresses = words.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
        launch = width, height, threads, shared_mem, *self._static_shared, next(_seeds)
        with _one_grid_at_a_time:
            fault = _run_grid()(self._entry, addresses.ctypes.data, *launch)
        assert fault is None, f"In {self._name}, {fault.decode()}."
        assert all(map(check_guards, arrays)), f"{self._name} wrote outside an array."

"""Compiling for the host with g++, and finding the line of source at an address."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE / "__pycache__" / "kernels"
FLAGS = ("-std=c++17", "-O1", "-g1", "-fPIC", "-shared", "-ffp-contract=off")
# Otherwise programs would share the static variables of functions that have the same name.
FLAGS += ("-fno-strict-aliasing", "-Wl,-Bsymbolic", "-fno-gnu-unique")

#: Without the default libraries, `accesses.cpp` answers the calls of the thread sanitizer.
CHECKS = (
    *("-fsanitize=thread,undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"),
    *("--param=tsan-instrument-func-entry-exit=0", "-fno-exceptions", "-nodefaultlibs"),
)
LIBRARIES = ("-lm", "-lc", "-lgcc")

STATIC_SHARED = """
__shared__ __attribute__((used)) char never_empty;
extern "C" char __start_shared[], __stop_shared[];
extern "C" char* shared_start() { return __start_shared; }
extern "C" unsigned shared_size() { return __stop_shared - __start_shared; }
"""


class CompileException(Exception):
    pass


@cache
def runtime():
    return _library(_read("runtime.h", "fibers.cpp", "accesses.cpp"), ("-O2",), ctypes.RTLD_GLOBAL)


@cache
def program(code, checked):
    """CUDA source as a library, with a function ``call_<name>`` for each kernel."""
    runtime()
    entries = [
        f'extern "C" void call_{name}(void** arguments) {{ shim::call_at({name}, arguments); }}'
        for name in re.findall(r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)", code, re.M)
    ]
    code = re.sub(
        r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)shim::dynamic_shared;", code
    )
    parts = _read("runtime.h", "cuda.h"), '#line 1 "kernels"', code, '#line 1 "entries"', *entries
    library = _library("\n".join([*parts, STATIC_SHARED]), CHECKS if checked else ())
    library.shared_start.restype, library.lines = ctypes.c_void_p, code.splitlines()
    return library


def lines_at(library, address):
    """The lines of a `program` that the code at this address came from, innermost first."""
    # A `Dl_info`, whose second field is where the library was loaded.
    found = (ctypes.c_void_p * 4)()
    if not address or not ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found):
        return []
    # A return address is just past its call.
    command = ["addr2line", "-i", "-e", library._name, hex(address - found[1] - 1)]
    places = subprocess.run(command, text=True, capture_output=True).stdout
    return [library.lines[int(line) - 1].strip() for line in re.findall(r"kernels:(\d+)", places)]


def _read(*names):
    return "\n".join((HERE / name).read_text() for name in names)


def _library(source, flags, mode=ctypes.RTLD_LOCAL):
    flags = (*FLAGS, *flags)
    path = CACHE / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder) / "library.so"
            command = ["g++", *flags, "-x", "c++", "-", "-o", built, *LIBRARIES]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            if result.returncode:
                raise CompileException(result.stderr)
            os.replace(built, path)
    return ctypes.CDLL(str(path), mode)

"""The kernels' disk cache where it is shared, read-only, full or damaged."""

import errno
import io
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import llvmlite.binding
import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from hedgerow.interfaces import PluginError
from hedgerow_cpu import announcing, disk_cache, processors
from hedgerow_cpu.kernels import compiling, digests

WHOLE, REAL = np.array([3]), np.array([0.25])


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "SHIPPED", tmp_path / "shipped")
    monkeypatch.delenv("HEDGEROW_KERNELS", raising=False)
    start_again(monkeypatch)


def start_again(monkeypatch):
    """Forget what a process decides once."""
    for name in ("_writable_folder", "chosen_codegen", "portable_codegen"):
        monkeypatch.setattr(disk_cache, name, cache(getattr(disk_cache, name).__wrapped__))


def ship(tmp_path, monkeypatch):
    """Make the kernels of a wheel, and leave the machine's own cache empty."""
    if disk_cache.portable_codegen() is None:
        pytest.skip("This processor is below the portable level.")
    with monkeypatch.context() as patch:
        patch.setenv("HEDGEROW_KERNELS", "portable")
        new_kernel()(WHOLE)
    disk_cache._writable_folder().rename(tmp_path / "shipped")
    start_again(monkeypatch)


def processor_of(kernel):
    (compiled,) = kernel.overloads.values()
    return compiled.library.codegen.magic_tuple()[1]


def new_kernel():
    """As a new process would find it."""

    def doubled(values):
        return 2 * values[0]

    doubled.__module__ = compiling.__name__
    return compiling.kernel(doubled)


def failing(code):
    def fail(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_kernel_runs_where_no_folder_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", failing(errno.EROFS))
    assert new_kernel()(WHOLE) == 6
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_runs_when_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.ENOSPC))
    assert new_kernel()(WHOLE) == 6
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


DAMAGES = {
    "truncated": lambda content: content[:40],
    "a bit of its code": lambda content: re.sub(rb"(?s)(\x7fELF.{70}).", rb"\1?", content),
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("is_shipped", [False, True])
def test_a_damaged_file_is_replaced(tmp_path, monkeypatch, damage, is_shipped):
    ship(tmp_path, monkeypatch) if is_shipped else new_kernel()(WHOLE)
    (path,) = tmp_path.rglob("*doubled*")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert (first := new_kernel())(WHOLE) == 6
    assert first.stats.cache_misses
    assert (later := new_kernel())(WHOLE) == 6
    assert not later.stats.cache_misses


def test_a_file_under_another_s_name_is_passed_over(tmp_path):
    new_kernel()(WHOLE)
    new_kernel()(REAL)
    one, other = tmp_path.rglob("*doubled*")
    other.write_bytes(one.read_bytes())
    later = new_kernel()
    assert (later(WHOLE), later(REAL)) == (6, 0.5)
    assert (len(later.stats.cache_hits), len(later.stats.cache_misses)) == (1, 1)


def test_ranks_that_compile_for_other_types_at_once_keep_their_own_code():
    new_kernel()(WHOLE)
    new_kernel()(REAL)
    later = new_kernel()
    assert (later(WHOLE), later(REAL)) == (6, 0.5)
    assert not later.stats.cache_misses


def test_shipped_kernels_load_where_no_folder_can_be_written(tmp_path, monkeypatch):
    ship(tmp_path, monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", failing(errno.EROFS))
    assert (kernel := new_kernel())(WHOLE) == 6
    assert not kernel.stats.cache_misses


def test_what_the_wheel_lacks_is_portable_too_and_the_user_s_code_is_not(tmp_path, monkeypatch):
    ship(tmp_path, monkeypatch)
    assert (kernel := new_kernel())(REAL) == 0.5
    assert processor_of(kernel) == "x86-64-v3"
    assert (users := numba.njit(lambda values: 2 * values[0]))(REAL) == 0.5
    assert processor_of(users) == llvmlite.binding.get_host_cpu_name()


def test_kernels_for_this_processor_come_before_portable_ones(tmp_path, monkeypatch):
    ship(tmp_path, monkeypatch)
    with monkeypatch.context() as patch:
        patch.setenv("HEDGEROW_KERNELS", "native")
        new_kernel()(WHOLE)
    start_again(monkeypatch)
    assert (kernel := new_kernel())(WHOLE) == 6
    assert processor_of(kernel) == llvmlite.binding.get_host_cpu_name()
    assert not kernel.stats.cache_misses


@pytest.mark.parametrize("wanted", ["", "portable"])
@pytest.mark.parametrize("lacking", ["avx2", "bmi2", "fma", "movbe"])
def test_an_older_processor_never_runs_portable_kernels(tmp_path, monkeypatch, lacking, wanted):
    ship(tmp_path, monkeypatch)
    native = processors.native_codegen()
    features = native._tm_features.replace(f"+{lacking},", f"-{lacking},")
    monkeypatch.setattr(native, "_tm_features", features)
    monkeypatch.setenv("HEDGEROW_KERNELS", wanted)
    assert (kernel := new_kernel())(WHOLE) == 6
    assert kernel.stats.cache_misses
    assert processor_of(kernel) != "x86-64-v3"


def test_kernels_from_another_numba_are_passed_over(tmp_path, monkeypatch):
    ship(tmp_path, monkeypatch)
    monkeypatch.setattr(numba, "__version__", "0.1")
    assert (kernel := new_kernel())(WHOLE) == 6
    assert kernel.stats.cache_misses


def test_an_unknown_kind_of_kernels_is_named(monkeypatch):
    monkeypatch.setenv("HEDGEROW_KERNELS", "fast")
    with pytest.raises(PluginError, match=r"HEDGEROW_KERNELS must be .* not 'fast'"):
        new_kernel()(WHOLE)


def test_ctrl_c_waits_for_the_kernel_that_is_compiling(monkeypatch):
    kernel, before = new_kernel(), signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(
        kernel._cache, "load_overload", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel(WHOLE)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(kernel.overloads) == 1
    assert kernel(WHOLE) == 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    def compile_slowly():
        with global_compiler_lock:
            compiling_now.set()
            forked.wait(0.3)

    compiling_now, forked = threading.Event(), threading.Event()
    threading.Thread(target=compile_slowly).start()
    compiling_now.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: new_kernel()(REAL))
    child.start()
    forked.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_kernel_runs_when_numba_s_cache_classes_have_moved():
    program = """
import numba.core.caching, numpy as np
from numba import njit
del numba.core.caching.CompileResultCacheImpl
from hedgerow_cpu.kernels.prediction import copy_columns
assert copy_columns(np.full((1, 1), np.nan), np.zeros(1, int), np.zeros((2, 1)))
assert copy_columns.stats.cache_misses
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("method", ["_rebuild", "_reduce"])
def test_a_kernel_runs_when_numba_s_cache_methods_have_changed(monkeypatch, method):
    monkeypatch.delattr(f"numba.core.compiler.CompileResult.{method}")
    assert new_kernel()(WHOLE) == new_kernel()(WHOLE) == 6


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("place", ["terminal", "notebook", "file"])
def test_a_person_is_told_once_of_compiling_and_not_of_loading(monkeypatch, place):
    monkeypatch.setattr(sys, "stderr", NotebookStream() if place == "notebook" else io.StringIO())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")

    def messages(*arrays):
        monkeypatch.setattr(announcing.LISTENER, "has_spoken", False)
        sys.stderr.truncate(0)
        for array in arrays:
            new_kernel()(array)
        return sys.stderr.getvalue().count("compiling its kernels")

    assert messages(WHOLE, REAL) == (place != "file")
    assert messages(WHOLE, REAL) == 0


def test_a_kernel_s_cache_key_follows_every_file_that_it_imports(tmp_path, monkeypatch):
    folder = shutil.copytree(
        Path(compiling.__file__).parent, tmp_path / "kernels", ignore=lambda *_: ["__pycache__"]
    )
    monkeypatch.setattr(digests, "FOLDER", folder)

    def keys():
        monkeypatch.setattr(digests, "digest_of", cache(digests.digest_of.__wrapped__))
        return {path.stem: digests.digest_of(path.stem) for path in folder.glob("*.py")}

    # The key finds imports by their spelling, so a kernel must use no other.
    for path in folder.glob("*.py"):
        assert not re.search(r"from \. import|^ +from \.|hedgerow_cpu", path.read_text(), re.M), (
            path
        )
    before = keys()
    with (folder / "scan.py").open("a") as file:
        file.write("# An edit.\n")
    changed = {name for name, key in keys().items() if key != before[name]}
    assert changed >= {"scan", "search", "tree_steps"}
    assert "prediction" not in changed

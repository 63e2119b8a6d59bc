"""The kernels' disk cache where it is shared, read-only, full or damaged."""

import errno
import multiprocessing
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

from hedgerow_cpu import announcing
from hedgerow_cpu.kernels import compiling

WHOLE, REAL = np.array([3]), np.array([0.25])


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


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


def test_a_truncated_file_is_replaced(tmp_path):
    new_kernel()(WHOLE)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert new_kernel()(WHOLE) == 6
    assert (later := new_kernel())(WHOLE) == 6
    assert not later.stats.cache_misses


def test_ranks_that_compile_for_other_types_at_once_keep_their_own_code(monkeypatch):
    with monkeypatch.context() as patch:
        # Neither sees in numba's index what the other is about to write.
        patch.setattr(IndexDataCacheFile, "_load_index", lambda self: {})
        new_kernel()(WHOLE)
        new_kernel()(REAL)
    later = new_kernel()
    assert (later(WHOLE), later(REAL)) == (6, 0.5)
    assert not later.stats.cache_misses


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


def test_a_kernel_runs_when_numba_s_cache_classes_have_changed(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "hedgerow_cpu.disk_cache")
    monkeypatch.delattr("numba.core.caching.IndexDataCacheFile")
    assert new_kernel()(WHOLE) == 6
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("method", ["_load_overload", "_save_overload"])
def test_a_kernel_runs_when_numba_s_cache_methods_have_changed(monkeypatch, method):
    monkeypatch.delattr(f"numba.core.caching.Cache.{method}")
    assert new_kernel()(WHOLE) == 6


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_is_told_once_of_compiling_and_not_of_loading(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)

    def messages(*arrays):
        monkeypatch.setattr(announcing.LISTENER, "has_spoken", False)
        for array in arrays:
            new_kernel()(array)
        return capsys.readouterr().err.count("compiling its kernels")

    assert messages(WHOLE, REAL) == is_terminal
    assert messages(WHOLE, REAL) == 0


def test_a_kernel_s_cache_key_follows_every_file_that_it_imports(tmp_path, monkeypatch):
    folder = shutil.copytree(
        Path(compiling.__file__).parent, tmp_path / "kernels", ignore=lambda *_: ["__pycache__"]
    )
    monkeypatch.setattr(compiling, "__file__", str(folder / "compiling.py"))

    def keys():
        monkeypatch.setattr(compiling, "_digest", cache(compiling._digest.__wrapped__))
        return {path.stem: compiling._digest(path.stem) for path in folder.glob("*.py")}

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

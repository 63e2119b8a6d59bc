"""Compiled kernels on disk: those that the wheel brought, and those that this machine has made.

numba's own cache numbers a kernel's files through an index, and takes no lock to do so. Two ranks
that compile for different types at once could pick one number, and later run each other's code.
"""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final
from uuid import uuid4

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from hedgerow.interfaces import PluginError

from .kernels.digests import FOLDER, digest_of
from .linking import links_of
from .processors import native_codegen, portable_codegen

#: Where a wheel has its kernels. The other is where they are kept if the install can be written.
SHIPPED, _BESIDE_SOURCE = FOLDER / "compiled", FOLDER / "__pycache__"

_CHECKSUM_BYTES: Final = sha256().digest_size


class DiskCache(NullCache):  # type: ignore[misc]
    """One kernel's files, each named by a digest of the types and the processor that it is for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a kernel, or return None to have it compiled if no folder has a sound file."""
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with suppress(Exception):
                content = (folder / name).read_bytes()
                checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, pickled):
                    links, parts = pickle.loads(pickled)
                    for link in links:
                        link.load()
                    return CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save a compiled kernel, unless the disk is full or cannot be written."""
        # Such code holds addresses that mean nothing in another process.
        if compiled.library.has_dynamic_globals:
            return
        with suppress(Exception):
            name = self._file_name(signature, compiled.codegen)
            pickled = dumps((links_of(compiled), compiled._reduce()))
            _write(name, _checksum(name, pickled) + pickled)
            _write(_marker(compiled.codegen), b"")

    def _file_name(self, signature: Any, codegen: Any) -> str:
        name = self._name.replace("<locals>", "locals")
        return f"{name}.{_key(codegen, list(map(str, signature)))}.nbc"


@contextmanager
def for_chosen_processor() -> Iterator[None]:
    """Have numba load and compile this process's kind of kernels. Other threads wait."""
    context = cpu_target.target_context
    with global_compiler_lock:
        chosen = chosen_codegen()
        before, context._internal_codegen = context.codegen(), chosen
        try:
            yield
        finally:
            context._internal_codegen = before


@cache
def chosen_codegen() -> Any:
    """Return the portable code generator if only its kernels are on disk, and else the native."""
    native, wanted = native_codegen(), os.environ.get("HEDGEROW_KERNELS", "").lower()
    if wanted not in ("", "native", "portable"):
        raise PluginError(f"HEDGEROW_KERNELS must be 'native' or 'portable', not {wanted!r}.")

    def has_kernels(codegen: Any) -> bool:
        return any(os.path.exists(folder / _marker(codegen)) for folder in _folders())

    if wanted == "native" or (not wanted and has_kernels(native)):
        return native
    portable = portable_codegen()
    return portable if portable and (wanted or has_kernels(portable)) else native


def _marker(codegen: Any) -> str:
    """Name an empty file which says that a folder has kernels of this source for a processor."""
    return f"kernels.{_key(codegen, [digest_of(path.stem) for path in _sources()])}.nbc"


@cache
def _sources() -> list[Path]:
    return sorted(FOLDER.glob("*.py"))


def _key(codegen: Any, more: list[str]) -> str:
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
    spelt = repr((python, numba.__version__, codegen.magic_tuple(), more))
    return sha256(spelt.encode()).hexdigest()[:16]


def _checksum(name: str, pickled: bytes) -> bytes:
    return sha256(name.encode() + pickled).digest()


@cache
def _writable_folder() -> Path | None:
    """Return the folder that numba would choose, if there is one."""
    with suppress(RuntimeError):
        return Path(CompileResultCacheImpl(digest_of.__wrapped__).locator.get_cache_path())
    return None


def _folders() -> list[Path]:
    # An image is often built by a user who may write to the install, and run by one who may not.
    beside = None if numba.config.CACHE_DIR else _BESIDE_SOURCE
    return [folder for folder in dict.fromkeys((_writable_folder(), beside, SHIPPED)) if folder]


def _write(name: str, content: bytes) -> None:
    if folder := _writable_folder():
        unfinished = folder / f"{name}.{uuid4().hex}"
        try:
            unfinished.write_bytes(content)
            os.replace(unfinished, folder / name)
        finally:
            unfinished.unlink(missing_ok=True)

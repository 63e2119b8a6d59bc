"""numba's cache of compiled kernels, made safe to share, to lose and to find damaged."""

from contextlib import suppress
from hashlib import sha256
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from .linking import Link, links_of


class DiskCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # The file's name has a digest of the source, so it needs no stamp.
        self._cache_file = _FilesByKey(self.cache_path, self._impl.filename_base, None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a cached kernel without importing numba's compiler, which takes a third of a second.

        The base method imports it. Compiled code could need only its memory manager, and the
        kernels do without that.
        """
        with suppress(Exception):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save a compiled kernel if possible. The base method would raise on a full disk."""
        with suppress(Exception):
            self._cache_file.links = links_of(compiled)
            self._save_overload(signature, compiled)


class _FilesByKey(IndexDataCacheFile):  # type: ignore[misc]
    """Cache files named by a digest of the kernel's signature, so that processes can share them.

    numba numbers a kernel's files through an index, and takes no lock to do so. Two ranks that
    compile for different types at once can pick one number, and later run each other's code.
    """

    links: list[Link]  #: of the code that is about to be saved

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_of(key), (self.links, data))

    def load(self, key: Any) -> Any:
        # A file that a power cut has truncated is compiled again, just like one that is absent.
        with suppress(Exception):
            links, data = self._load_data(self._name_of(key))
            for link in links:
                link.load()
            return data
        return None

    def _name_of(self, key: Any) -> str:
        types, *machine_and_code = key
        spelt = repr((numba.__version__, list(map(str, types)), machine_and_code))
        digest = sha256(spelt.encode()).hexdigest()[:16]
        return f"{self._index_name.removesuffix('.nbi')}.{digest}.nbc"
